"""`evseg check-calibration`."""

import argparse
import re
from pathlib import Path

from evseg_ros.cli.arguments import Commands, add_command, add_config, settings_from
from evseg_ros.errors import EvsegError

_MAX_LENS_ERROR_PX = 0.5
_MAX_SCATTER_M = 0.003
_MIN_TURN_DEGREES = 20


def add_commands(commands: Commands) -> None:
    check = add_command(
        commands, "check-calibration", "Check lens, hand-eye and timing on a bag of a chessboard."
    )
    check.add_argument("recording", type=Path, metavar="BAG", help="with frames and TF")
    check.add_argument(
        "--board", type=_corners, required=True, metavar="8x6", help="its inner corners"
    )
    check.add_argument(
        "--square", type=float, required=True, metavar="METRES", help="a square's side"
    )
    check.add_argument(
        "--board-frame",
        metavar="FRAME",
        help="the TF frame that the board is fixed in (default: target_frame)",
    )
    add_config(check)
    check.set_defaults(command=_check)


def _corners(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d\d?)\s*[xX]\s*(\d\d?)", text)
    if not match or min(int(match[1]), int(match[2])) < 3:
        raise argparse.ArgumentTypeError(f"{text} is not like 8x6, with 3 to 99 corners a side")
    return int(match[1]), int(match[2])


def _check(options: argparse.Namespace) -> int:
    from evseg_ros.grasping.board_check import check_board
    from evseg_ros.sensor.calibration_files import read_calibration
    from evseg_ros.sensor.recordings import for_recording, read_recording
    from evseg_ros.sensor.rig import Rig
    from evseg_ros.windows.synchronizer import Synchronizer

    if not 0.001 <= options.square <= 0.5:
        raise EvsegError(f"--square {options.square:g} is not between 0.001 and 0.5 metres")
    settings, rig = for_recording(settings_from(options), options.recording), Rig()
    file = settings.calibration_file
    found = check_board(
        Synchronizer(settings).cut(rig.sift(read_recording(options.recording, settings, print))),
        rig,
        read_calibration(Path(file), settings.events_topic) if file else None,
        options.board,
        options.square,
        options.board_frame or settings.target_frame,
    )
    print(
        f"{found.views} views, turned by up to {found.turn_degrees:.0f} degrees\n"
        f"lens error: {found.lens_error_px:.2f} px (limit {_MAX_LENS_ERROR_PX})\n"
        f"board scatter: {1000 * found.scatter_m:.1f} mm (limit {1000 * _MAX_SCATTER_M:.0f})"
    )
    if found.lens_error_px > _MAX_LENS_ERROR_PX:
        raise EvsegError("the corners do not fit the lens model: calibrate the lens again")
    if found.best_scatter_m > _MAX_SCATTER_M:
        raise EvsegError("the board seems to move: check --square, then the hand-eye calibration")
    if found.scatter_m > max(1.3 * found.best_scatter_m, _MAX_SCATTER_M / 2):
        raise EvsegError(
            f"the clocks differ: time_offset {settings.time_offset + found.best_offset_s:.3f} "
            f"brings the scatter to {1000 * found.best_scatter_m:.1f} mm"
        )
    if found.turn_degrees < _MIN_TURN_DEGREES:
        raise EvsegError(
            f"turn the wrist by {_MIN_TURN_DEGREES} degrees or more, or errors can hide"
        )
    print("the calibration is good")
    return 0
