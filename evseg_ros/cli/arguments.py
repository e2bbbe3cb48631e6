"""Defines the arguments that several commands share."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from evseg_ros.errors import EvsegError

if TYPE_CHECKING:
    from evseg_ros.offline.calibration.board import Board
    from evseg_ros.settings import Settings

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_DICTIONARY = "4X4_250"
_FLAGGED_SETTINGS = {
    "mode": "segnet carries masks by measured motion (the default); egmm adds a network",
    "model": "the mode's ONNX file, from `evseg export` (default: the shipped one)",
    "large_model": "an ONNX file that corrects the masks, or `none` for more speed",
    "events_topic": "the events topic, if there are several",
    "frames_topic": "the frames topic, if it is not beside the events; `none` ignores frames",
}


def add_command(commands: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    return commands.add_parser(name, help=summary, description=summary)


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="YAML", help="settings, as in config/grasp_seg.yaml"
    )


def add_settings(parser: argparse.ArgumentParser, *only: str) -> None:
    add_config(parser)
    for name in only or _FLAGGED_SETTINGS:
        parser.add_argument(f"--{name.replace('_', '-')}", help=_FLAGGED_SETTINGS[name])


def settings_from(options: argparse.Namespace) -> "Settings":
    """Returns the settings from `--config` and the flags. A flag overrides the file."""
    from evseg_ros.settings import parse_settings
    from evseg_ros.settings_file import read_settings

    values = read_settings(options.config).model_dump() if options.config else {}
    flags = {name: value for name in _FLAGGED_SETTINGS if (value := vars(options).get(name))}
    return parse_settings(values | flags)


def add_board(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    group = parser.add_argument_group("the board")
    group.add_argument(
        "--board", type=_corners, required=required, metavar="8x6", help="its inner corners"
    )
    group.add_argument(
        "--square", type=float, required=required, metavar="METRES", help="a square's side"
    )
    group.add_argument("--charuco", action="store_true", help="it has markers in its white squares")
    group.add_argument(
        "--dictionary",
        metavar="NAME",
        help=f"of the markers, as in OpenCV (default: {_DICTIONARY})",
    )
    group.add_argument(
        "--marker", type=float, metavar="METRES", help="a marker's side (default: 3/4 of a square)"
    )


def board_from(options: argparse.Namespace) -> "Board":
    from dataclasses import replace

    from evseg_ros.offline.calibration.board import Board

    if options.square is None:
        raise EvsegError("--board needs --square")
    is_charuco = options.charuco or options.dictionary or options.marker is not None
    dictionary = (options.dictionary or _DICTIONARY) if is_charuco else ""
    board = Board(options.board, options.square, dictionary)
    if options.marker is None:
        return board
    return replace(board, marker_share=options.marker / options.square)


def _corners(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d\d?)\s*[xX]\s*(\d\d?)", text)
    if not match or min(int(match[1]), int(match[2])) < 3:
        raise argparse.ArgumentTypeError(f"{text} is not like 8x6, with 3 to 99 corners a side")
    return int(match[1]), int(match[2])


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above zero")
    return int(text)


def non_negative(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number")
    return int(text)
