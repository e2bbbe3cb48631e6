"""What the commands' parsers share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from evseg_ros.settings import Settings

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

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


def add_settings(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    for name, summary in _FLAGGED_SETTINGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=summary)


def settings_from(options: argparse.Namespace) -> "Settings":
    """Flags beat the file."""
    from evseg_ros.settings import parse_settings
    from evseg_ros.settings_file import read_settings

    values = read_settings(options.config).model_dump() if options.config else {}
    flags = {name: value for name in _FLAGGED_SETTINGS if (value := vars(options).get(name))}
    return parse_settings(values | flags)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above zero")
    return int(text)


def non_negative(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number")
    return int(text)
