"""Tracks for a long time while objects come and go, and prints time and memory as it goes."""

import argparse
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import EventBatch, Frame, shifted
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US
from timing.bench import memory_mb

ROWS = 5


def spliced(paths: list[Path]) -> Iterator[EventBatch | Frame]:
    """Yields the recordings over and over on one clock, so that each cut replaces every object."""
    recordings = [list(Rig().sift(read_recording(path))) for path in paths]
    now_us = 0
    for index in count():
        items = recordings[index % len(recordings)]
        times_us = [item.events["t_us"] for item in items if isinstance(item, EventBatch)]
        shift_us = now_us - int(times_us[0][0])
        yield from (shifted(item, shift_us) for item in items)
        now_us = int(times_us[-1][-1]) + shift_us + WINDOW_US


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+", help="two or more, of one sensor")
    parser.add_argument("--windows", type=int, default=20_000)
    options = parser.parse_args()
    cv2.setNumThreads(1)

    results = Pipeline(Settings(mode="egmm", provider="cpu")).run(spliced(options.recordings))
    print("| Windows | Objects in view | Ids used | p50 ms | p99 ms | MB |\n" + "|---" * 6 + "|")
    for row in range(1, ROWS + 1):
        latencies_ms, counts, ids = [], [], set()
        for result in islice(results, options.windows // ROWS):
            latencies_ms.append(result.latency_ms)
            counts.append(len(result.objects))
            ids |= {found.id for found in result.objects}
        p50, p99 = np.percentile(latencies_ms, [50, 99])
        print(
            f"| to {row * options.windows // ROWS} | {np.mean(counts):.1f} | {len(ids)} "
            f"| {p50:.1f} | {p99:.1f} | {memory_mb():.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
