"""Implements `evseg doctor`."""

import argparse
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path

from evseg_ros.cli.arguments import Commands, add_command, add_settings, settings_from
from evseg_ros.health import Health

# A figure with one of these values says nothing, and is not shown.
_UNREMARKABLE = "0", "0.0", "unknown", "no windows yet"


def add_commands(commands: Commands) -> None:
    doctor = add_command(
        commands, "doctor", "Say what is wrong with the install, and the live graph or a recording."
    )
    doctor.add_argument(
        "recordings",
        type=Path,
        nargs="*",
        metavar="RECORDING",
        help="examine these, and not the live ROS graph",
    )
    add_settings(doctor)
    doctor.set_defaults(command=_doctor)


def _doctor(options: argparse.Namespace) -> int:
    problems = []
    for title, health in _examine(options):
        _show(title, health)
        problems += health.problems
    errors = sum(problem.is_fatal for problem in problems)
    print(f"errors: {errors}, warnings: {len(problems) - errors}" if problems else "all is well")
    return 1 if errors else 0


def _examine(options: argparse.Namespace) -> Iterator[tuple[str, Health]]:
    from evseg_ros.doctor.install import check_cameras, check_libraries, check_model, check_ros

    libraries = check_libraries()
    yield "Install", libraries
    if libraries.problems:
        return
    settings = settings_from(options)
    yield "Model", check_model(settings)
    if options.recordings:
        from evseg_ros.doctor.recording import check_recording
        from evseg_ros.sensor.recordings import recordings_in

        for path in (found for given in options.recordings for found in recordings_in(given)):
            yield str(path), check_recording(path, settings)
        return
    yield "USB", check_cameras()
    yield "ROS", (ros := check_ros())
    if not ros.problems:
        from evseg_ros.nodes.inspection import inspect_graph

        yield from inspect_graph(settings).items()


def _show(title: str, health: Health) -> None:
    texts = [problem.text for problem in health.problems]
    # No-break spaces keep each name on one line with its value.
    found = "; ".join(
        f"{name}:\N{NO-BREAK SPACE}{value}"
        for name, value in health.values.items()
        if str(value) not in (*texts, *_UNREMARKABLE)
    )
    width = min(shutil.get_terminal_size().columns, 120)
    print(title)
    for line in textwrap.wrap(found, width - 2, break_long_words=False, break_on_hyphens=False):
        print(" ", line.replace("\N{NO-BREAK SPACE}", " "))
    for problem in health.problems:
        print(f"  {'ERROR' if problem.is_fatal else 'WARNING'}: {problem.text}")
    print(flush=True)
