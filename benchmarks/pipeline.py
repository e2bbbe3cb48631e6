"""Times the pipeline on one core, and prints a table for docs/performance.md."""

import argparse
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.inference.model import open_session
from evseg_ros.pipeline import Pipeline
from evseg_ros.resources import DEMO_CLIP, shipped_file
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US

COLUMNS = (
    "Recording",
    "Sensor",
    "M events/s",
    "Objects",
    "p50 ms",
    "p99 ms",
    "With reading, ms",
    "MB",
)


def time_recording(settings: Settings, path: Path, windows: int) -> list[str]:
    """Replays the recording until it has given so many windows."""
    cv2.setNumThreads(1)
    latencies_ms: list[float] = []
    objects, events, wall_s = [], 0, 0.0
    while len(latencies_ms) < windows:
        pipeline = Pipeline(settings)
        started = time.perf_counter()
        for result in pipeline.run(read_recording(path)):
            latencies_ms.append(result.latency_ms)
            objects.append(len(result.objects))
        wall_s += time.perf_counter() - started
        events += pipeline.synchronizer.counters.events
    return [
        f"{path.stem}, {settings.mode}",
        str(result.window.size),
        f"{events / (len(objects) * WINDOW_US):.2f}",
        f"{np.median(objects):.0f}",
        *(f"{value:.1f}" for value in np.percentile(latencies_ms, [50, 99])),
        f"{1000 * wall_s / len(objects):.1f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}",
    ]


def time_bare_network(path: Path, runs: int) -> list[str]:
    session = open_session(path, "cpu", threads=1)
    rng = np.random.default_rng(0)
    inputs = {each.name: rng.random(each.shape, np.float32) for each in session.get_inputs()}
    times_ms = []
    for _ in range(runs):
        started = time.perf_counter()
        session.run(None, inputs)
        times_ms.append(1000 * (time.perf_counter() - started))
    percentiles = (f"{value:.1f}" for value in np.percentile(times_ms, [50, 99]))
    return [f"{path.stem}, bare network", "", "", "", *percentiles, "", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="*", default=[shipped_file(DEMO_CLIP)])
    parser.add_argument("--peer", type=Path, nargs="+", default=[], help="ONNX files to time too")
    parser.add_argument("--modes", nargs="+", default=["segnet", "egmm"])
    parser.add_argument("--windows", type=int, default=400)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    jobs: list[tuple[Callable[[Path, int], list[str]], Path]] = [
        (partial(time_recording, Settings(mode=mode, provider="cpu")), path)
        for path in options.recordings
        for mode in options.modes
    ]
    for job, path in jobs + [(time_bare_network, path) for path in options.peer]:
        # A process for each row, so that each has its own peak memory.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print("|", " | ".join(pool.submit(job, path, options.windows).result()), "|")


if __name__ == "__main__":
    main()
