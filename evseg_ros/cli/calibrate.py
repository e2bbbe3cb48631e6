"""Defines the commands `evseg board`, `evseg calibrate` and `evseg check-calibration`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from evseg_ros.cli.arguments import (
    Commands,
    add_board,
    add_command,
    add_settings,
    board_from,
    settings_from,
)
from evseg_ros.errors import EvsegError, report

if TYPE_CHECKING:
    from evseg_ros.offline.calibration.recording import BoardRecording
    from evseg_ros.offline.calibration.result import CalibrationSetup
    from evseg_ros.settings import Settings


def add_commands(commands: Commands) -> None:
    board = add_command(commands, "board", "Write a calibration board to print at true size.")
    add_board(board)
    board.add_argument(
        "--paper",
        choices=("a4", "letter", "a3", "tabloid", "a2", "a1"),
        type=str.lower,
        default="a4",
        help="(default: a4)",
    )
    board.add_argument("--out", type=Path, required=True, metavar="PDF")
    board.set_defaults(command=_board)

    calibrate = add_command(
        commands, "calibrate", "Find the lens, mount, clock and table from a bag of a board."
    )
    check = add_command(
        commands, "check-calibration", "Check lens, hand-eye and timing on a bag of a board."
    )
    for parser in (calibrate, check):
        parser.add_argument(
            "recording", type=Path, metavar="BAG", help="with events, frames and TF"
        )
        add_board(parser)
        parser.add_argument(
            "--board-frame",
            metavar="FRAME",
            help="the TF frame that the board is fixed in, such as tool0 if the gripper holds it "
            "(default: target_frame)",
        )
        add_settings(parser, "events_topic", "frames_topic")
    calibrate.add_argument(
        "--mount-frame",
        required=True,
        metavar="FRAME",
        help="the TF frame that the camera is fixed in, such as tool0, or base_link if it is fixed",
    )
    calibrate.add_argument(
        "--table",
        choices=("level", "sloped", "none"),
        default="level",
        help="what the board lies on; none leaves the table out (default: level, to a degree)",
    )
    calibrate.add_argument(
        "--thickness",
        type=float,
        default=0.0,
        metavar="METRES",
        help="of the board, by which the table lies lower (default: 0)",
    )
    calibrate.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="YAML",
        help="the parameter file; the lens file and the page go beside it",
    )
    calibrate.add_argument("--overwrite", action="store_true", help="replace an earlier result")
    calibrate.set_defaults(command=_calibrate)
    check.set_defaults(command=_check)


def _board(options: argparse.Namespace) -> int:
    from evseg_ros.offline.calibration.printing import write_board

    board, out = board_from(options), options.out
    if out.suffix.lower() != ".pdf":
        raise EvsegError(f"--out {out} must name a .pdf file")
    if out.exists():
        raise EvsegError(f"{out} exists: choose another --out")
    flags = f"--board {board.corners[0]}x{board.corners[1]} --square {board.square_m:g}"
    if board.dictionary:
        marker_m = board.marker_share * board.square_m
        flags += f" --charuco --dictionary {board.dictionary} --marker {marker_m:g}"
    write_board(out, board, options.paper, flags)
    print(f"{out}: print it at 100%, not fitted to the page, and check its bar with a ruler")
    return 0


def _setup(
    options: argparse.Namespace, settings: "Settings", mount_frame: str
) -> "CalibrationSetup":
    from evseg_ros.offline.calibration.result import CalibrationSetup

    fixed = [name.removeprefix("/") for name in (settings.target_frame, settings.support_frame)]
    board_frame = (options.board_frame or fixed[0]).removeprefix("/")
    return CalibrationSetup(
        board_from(options), mount_frame.removeprefix("/"), board_frame, board_frame not in fixed
    )


def _read(path: Path, settings: "Settings") -> "BoardRecording":
    from evseg_ros.offline.calibration.recording import read_board_recording
    from evseg_ros.sensor.recordings import read_recording

    return read_board_recording(read_recording(path, settings, print), settings, print)


def _calibrate(options: argparse.Namespace) -> int:
    from dataclasses import replace

    from evseg_ros.files import uninterrupted, whole_file
    from evseg_ros.offline.calibration import rig_files
    from evseg_ros.offline.calibration.report import findings, write_report
    from evseg_ros.offline.calibration.solver import calibrate
    from evseg_ros.sensor.recordings import recording_name

    settings = settings_from(options)
    setup = _setup(options, settings, options.mount_frame)
    setup = replace(setup, table=options.table, thickness_m=options.thickness)
    if not 0 <= setup.thickness_m <= 0.05:
        raise EvsegError(f"--thickness {setup.thickness_m:g} is not between 0 and 0.05 metres")
    if setup.mount_frame in ("", setup.board_frame):
        raise EvsegError(
            "the arm must move between --mount-frame and --board-frame: for a fixed camera, name "
            "the gripper's frame as --board-frame"
        )
    files = rig_files.RigFiles.beside(options.out)
    files.check_replaceable(options.config, overwrite=options.overwrite)
    recording, name = _read(options.recording, settings), recording_name(options.recording)
    files.rig.parent.mkdir(parents=True, exist_ok=True)

    outcome = calibrate(recording, setup, settings)
    if outcome.problems or not (result := outcome.result):
        write_report(files.refusal, outcome, name, settings)
        for problem in outcome.problems:
            report("evseg", problem)
        raise EvsegError(f"{files.rig} was not written; {files.refusal} shows what was seen")

    rig, camera = result.fit.rig, recording.camera_frame
    values = rig_files.calibrated_values(result, setup, camera, settings)
    comment = f"{rig_files.SIGNATURE}. Give it as `params_file:=`, or to `evseg run --config`."
    with uninterrupted(), whole_file(files.rig) as rig_file, whole_file(files.lens) as lens_file:
        rig_file.write_text(rig_files.parameter_file(values, comment), "utf-8")
        lens_file.write_text(rig_files.lens_file(rig.lens, camera), "utf-8")
        write_report(files.page, outcome, name, settings)
    for quantity, text in findings(outcome, result, settings).items():
        print(f"{quantity}: {text}")
    print(f"\nThe mount, for a URDF:\n{rig_files.urdf_joint(rig.mount, setup.mount_frame, camera)}")
    print(f"\nthe calibration is good: wrote {files.rig}, {files.lens} and {files.page}")
    return 0


def _check(options: argparse.Namespace) -> int:
    from dataclasses import replace

    from evseg_ros.offline.calibration.audit import MAX_LENS_ERROR_PX, MAX_SCATTER_M, audit
    from evseg_ros.sensor.recordings import for_recording

    settings = for_recording(settings_from(options), options.recording)
    setup = _setup(options, settings, settings.mount_frame)
    recording = _read(options.recording, settings)
    setup = replace(setup, mount_frame=setup.mount_frame or recording.camera_frame)
    found = audit(recording, setup, settings)
    print(
        f"{found.views} views, turned about two axes by {found.turns}\n"
        f"lens error: {found.lens_error_px:.2f} px (limit {MAX_LENS_ERROR_PX})\n"
        f"board scatter: {1000 * found.scatter_m:.1f} mm (limit {1000 * MAX_SCATTER_M:.0f})"
    )
    if found.problem:
        raise EvsegError(found.problem)
    print("the calibration is good")
    return 0
