"""Parses the command line, and turns failures into one line each."""

import argparse
from collections.abc import Sequence

from evseg_ros import __version__
from evseg_ros.cli import calibrate, doctor, evaluate, label, run, simulate, train
from evseg_ros.errors import run_program


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="evseg", description="Instance masks and grasps from an event camera."
    )
    parser.add_argument("--version", action="version", version=f"evseg {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (run, doctor, calibrate, evaluate, label, simulate, train):
        module.add_commands(commands)
    options = parser.parse_args(arguments)
    return run_program("evseg", lambda: options.command(options))
