"""The whole pipeline beside YOLO11n-seg and SAM 2.1, by turns on one core."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from evseg_ros.inference.model import Model
from evseg_ros.inference.providers import open_session
from evseg_ros.pipeline import Pipeline
from evseg_ros.resources import SEGNET_MODEL, shipped_file
from evseg_ros.sensor.bags import Bag
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import Frame
from evseg_ros.sensor.drivers import TRUTH_TOPIC
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import parse_settings
from timing.bench import EGMM, SEGNET, SLIM, Bench, keep_to_one_core, print_table
from timing.clips import clip, items_of
from timing.yolo import INPUTS, yolo_files

OBJECTS, SCENES, RUNS, SAM_FRAMES = 10, 4, 60, 3
BASELINE = "YOLO11n-seg's network alone, float"


def window_times_ms(settings: dict[str, str], items: list[Item]) -> list[float]:
    """By the clock on the wall, from each result to the next."""
    pipeline = Pipeline(parse_settings(settings | {"provider": "cpu"}))
    moments = [time.perf_counter(), *(time.perf_counter() for _ in pipeline.run(items))]
    return list((1000 * np.diff(moments)).tolist())


def call_times_ms(call: Callable[[], object]) -> Iterator[float]:
    call()
    for _ in range(RUNS):
        started = time.perf_counter()
        call()
        yield 1000 * (time.perf_counter() - started)


def sam_time_ms(bench: Bench) -> float:
    """Of a frame, for one object only."""
    import torch
    from sam2 import Sam2

    from evseg_ros.evaluation.tracking import Clip

    torch.set_num_threads(1)
    path, sam = clip(bench, OBJECTS), Sam2()
    frames = [item for item in items_of(path) if isinstance(item, Frame)][:SAM_FRAMES]
    _, _, labels = next(Bag(path).images(TRUTH_TOPIC))
    started = time.perf_counter()
    sam.run(Clip(list(frames), [labels * (labels == labels.max())]))
    return 1000 * (time.perf_counter() - started) / SAM_FRAMES


def report(bench: Bench) -> None:
    paths = [clip(bench, OBJECTS, number) for number in range(SCENES)]
    files = yolo_files(bench) if bench.peers else {}
    keep_to_one_core()
    own = Model(shipped_file(SEGNET_MODEL), "segnet")
    inputs = {name: np.ones(shape, np.float32) for name, shape in own.info.inputs.items()}
    networks = {"The segmenter's network alone, int8": partial(own.run, inputs)}
    for precision, file in files.items():
        run = partial(open_session(file.read_bytes()).run, None, INPUTS)
        networks[f"YOLO11n-seg's network alone, {precision}"] = run

    times_ms: dict[str, list[float]] = defaultdict(list)
    for items in map(items_of, paths):
        uncalibrated: list[Item] = [each for each in items if not isinstance(each, Calibration)]
        for name, settings in {"`segnet`": SEGNET, "`egmm`": EGMM, "Slim `segnet`": SLIM}.items():
            times_ms[f"{name}, to grasps in pixels"] += window_times_ms(settings, uncalibrated)
            times_ms[f"{name}, to grasps in metres"] += window_times_ms(settings, items)
        for name, run in networks.items():
            times_ms[name] += call_times_ms(run)
    if bench.peers:
        times_ms["SAM 2.1 tiny, one object"] = [bench.apart(sam_time_ms)]

    def row(name: str) -> list[object]:
        p50, p99 = np.percentile(times_ms[name], [50, 99]).tolist()
        # The map's work comes in a few windows, which a median would leave out.
        mean = float(np.mean(times_ms[name]))
        speed = f"{np.mean(times_ms[BASELINE]) / mean:.3g}" if BASELINE in times_ms else ""
        return [name, p50, mean, p99, speed]

    head = "10 objects, one core", "p50 ms", "Mean", "p99", "Speed, with YOLO as 1"
    print_table("The pipeline", head, map(row, times_ms))
