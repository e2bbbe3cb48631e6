"""Times the whole `evseg run` beside the peers' bare networks, by turns on one core.

A window's time is the CPU time of all threads, with slow work and files included. The same command
on the recording's first windows gives the start-up, which is subtracted and reported apart.
"""

import json
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evseg_ros.inference.providers import open_session
from evseg_ros.output.ownership import OBJECTS, SUMMARY
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import WINDOW_US
from timing import clips
from timing.bench import SLIM, Bench, evseg, keep_to_one_core, print_table
from timing.yolo import BASELINE, INPUTS, yolo_files

SCENES, PEER_CALLS = 2, 15
EGMM = "--mode", "egmm"


class RunSetup(NamedTuple):
    """One way to call `evseg run`. The first `untimed` windows of a recording count as start-up."""

    title: str
    recordings: Callable[[Bench], list[Path]]
    options: tuple[str, ...] = ()
    untimed: int = 1


class RunTiming(NamedTuple):
    """One timed run. `objects` and `grasps` are sums over its `windows`."""

    start_s: float
    cpu_s: float
    windows: int
    objects: int
    grasps: int
    events_hz: float


def _ten(bench: Bench) -> list[Path]:
    return [clips.clip(bench, 10, number) for number in range(SCENES)]


def _uncalibrated(bench: Bench) -> list[Path]:
    return [clips.uncalibrated(path) for path in _ten(bench)]


def _resting(bench: Bench) -> list[Path]:
    return [clips.scan_and_rest(bench)]


def _objects(count: int, bench: Bench) -> list[Path]:
    return [clips.clip(bench, count)]


def _enlarged(size: Size, events_hz: float, bench: Bench) -> list[Path]:
    return [clips.enlarged(clips.clip(bench, 10), size, events_hz)]


_VGA, _HD = partial(_enlarged, Size(640, 480), 4e6), partial(_enlarged, Size(1280, 720), 12e6)
ROWS = {
    "segnet": RunSetup("`segnet`", _ten),
    "egmm": RunSetup("`egmm`", _ten, EGMM),
    "small": RunSetup("`segnet`, with `large_model: none`", _ten, ("--large-model", "none")),
    "small_egmm": RunSetup(
        "`egmm`, with `large_model: none`", _ten, (*EGMM, "--large-model", "none")
    ),
    "rest": RunSetup(
        "`segnet`, all at rest, frames at 40 Hz", _resting, (), clips.RESTS_FROM_WINDOW
    ),
    "rest_egmm": RunSetup("`egmm`, the same", _resting, EGMM, clips.RESTS_FROM_WINDOW),
    "vga": RunSetup("`segnet`, 640x480", _VGA),
    "thirty": RunSetup("`segnet`, 30 objects", partial(_objects, 30)),
    "slim": RunSetup("Slim `segnet`", _ten, ("--model", SLIM["model"])),
    "pixels": RunSetup("`segnet`, to grasps in pixels", _uncalibrated),
    "video": RunSetup("`segnet`, with `--video`", _ten, ("--video",)),
    "vga_egmm": RunSetup("`egmm`, 640x480", _VGA, EGMM),
    "thirty_egmm": RunSetup("`egmm`, 30 objects", partial(_objects, 30), EGMM),
    "hd": RunSetup("`segnet`, 1280x720", _HD),
}


def time_run(bench: Bench, setup: RunSetup, recording: Path) -> RunTiming:
    def run(path: Path) -> tuple[float, list[str], float]:
        # A fresh folder keeps the removal of earlier results out of the time.
        with bench.scratch() as out:
            cost = evseg("run", path, *setup.options, "--out", out)
            summary = json.loads((out / path.name / SUMMARY).read_text())
            events_hz = summary["events"] / (summary["windows"] * WINDOW_US / 1e6)
            return cost.cpu_s, (out / path.name / OBJECTS).read_text().splitlines(), events_hz

    start_s, untimed, _ = run(clips.first_windows(recording, setup.untimed))
    whole_s, lines, events_hz = run(recording)
    timed = [json.loads(line) for line in lines[len(untimed) :]]
    objects = sum(len(line["objects"]) for line in timed)
    grasps = sum(line["best"] is not None for line in timed)
    return RunTiming(start_s, whole_s - start_s, len(timed), objects, grasps, events_hz)


def time_calls_ms(call: Callable[[], object]) -> float:
    call()
    started = time.process_time()
    for _ in range(PEER_CALLS):
        call()
    return 1000 * (time.process_time() - started) / PEER_CALLS


def report(bench: Bench) -> None:
    setups = bench.choose(ROWS)
    turns = [(setup, recording) for setup in setups for recording in setup.recordings(bench)]
    files = yolo_files(bench) if bench.peers else {}
    keep_to_one_core()
    peers = {
        name: partial(open_session(file.read_bytes()).run, None, INPUTS)
        for name, file in files.items()
    }

    timings: dict[str, list[RunTiming]] = defaultdict(list)
    peers_ms: dict[str, list[float]] = defaultdict(list)
    for setup, recording in turns * bench.rounds:
        timings[setup.title].append(time_run(bench, setup, recording))
        for name, call in peers.items():
            peers_ms[name].append(time_calls_ms(call))

    def speed(mean_ms: float) -> str:
        return f"{np.mean(peers_ms[BASELINE]) / mean_ms:.2f}" if peers else ""

    table: list[list[object]] = []
    for title, runs in timings.items():
        mean = RunTiming(*np.mean(runs, axis=0).tolist())
        mean_ms = 1000 * mean.cpu_s / mean.windows
        found = mean.objects / mean.windows, f"{mean.grasps / mean.windows:.0%}"
        table.append([title, mean_ms, speed(mean_ms), mean.start_s, mean.events_hz / 1e6, *found])
    for name, times_ms in peers_ms.items():
        mean_ms = float(np.mean(times_ms))
        table.append([name, mean_ms, speed(mean_ms), *[""] * 4])
    head = "One core", "CPU ms a window", "Speed, with YOLO11n-seg as 1", "Start-up, CPU s"
    print_table("The whole run", [*head, "M events/s", "Objects found", "With a grasp"], table)
