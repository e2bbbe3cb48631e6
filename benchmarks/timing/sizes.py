"""The pipeline with few and many objects, and on larger sensors."""

import time
from itertools import starmap

import numpy as np

from evseg_ros.output.overlay import draw_overlay
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import DAVIS346, EventBatch, Size
from timing.bench import EGMM, SEGNET, Bench, keep_to_one_core, print_table
from timing.clips import CLIP_US, clip, enlarged, items_of
from timing.pipeline import window_times_ms

CASES = (DAVIS346, 1), (DAVIS346, 30), (Size(640, 480), 10), (Size(1280, 720), 10)


def report(bench: Bench) -> None:
    paths = {objects: clip(bench, objects) for _, objects in CASES}
    keep_to_one_core()

    def row(size: Size, objects: int) -> list[object]:
        items = items_of(paths[objects])
        items = items if size == DAVIS346 else list(enlarged(items, size))
        events = sum(len(each.events) for each in items if isinstance(each, EventBatch))
        found, overlay_ms = [], []
        for result in Pipeline().run(items):
            started = time.perf_counter()
            draw_overlay(result)
            overlay_ms.append(1000 * (time.perf_counter() - started))
            found.append(len(result.objects))
        times = [
            "{:.1f} / {:.1f}".format(*np.percentile(window_times_ms(mode, items), [50, 99]))
            for mode in (SEGNET, EGMM)
        ]
        counts = f"{objects} ({np.median(found):.0f})"
        return [str(size), events / CLIP_US, counts, *times, float(np.median(overlay_ms))]

    head = "Sensor", "M events/s", "Objects (found)", "`segnet` p50 / p99 ms", "`egmm`", "Overlay"
    print_table("Other sizes", head, starmap(row, CASES))
