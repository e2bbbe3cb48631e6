"""Simulates the recordings that are timed. Each is made once, and kept."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.offline.simulation.sensor.driver_bags import CAMERA_FRAME, DriverBag
from evseg_ros.sensor.bag_writer import new_bag
from evseg_ros.sensor.bags import Bag
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame, Size, shifted
from evseg_ros.sensor.drivers import START_NS, TRUTH_TOPIC
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import InputSettings
from evseg_ros.windows.window import WINDOW_US
from timing.bench import Bench, evseg

WINDOWS = 400
CLIP_US = WINDOWS * WINDOW_US
# By this window of `scan_and_rest`, the camera has stood still for over a second.
RESTS_FROM_WINDOW = 80


def clip(bench: Bench, objects: int, number: int = 0) -> Path:
    """Returns a lit bag from a camera that circles the objects, with calibration, TF and truth."""
    seed = bench.seed + number
    path = bench.work / f"{objects}_objects_{seed}_{WINDOWS}_windows"
    if not path.exists():
        options = "--clip", WINDOWS, "--objects", objects, "--format", "libcaer", "--lit"
        evseg("simulate", *options, "--seed", seed, "--out", path)
    return path


def scan_and_rest(bench: Bench) -> Path:
    """Returns a bag of a wrist camera that scans ten objects and rests, with frames at 40 Hz."""
    path = bench.work / f"scan_and_rest_{bench.seed}"
    if not path.exists():
        bench.in_subprocess(_film_scan_and_rest, path)
    return path


def items_of(path: Path) -> list[Item]:
    return list(read_recording(path, InputSettings(frames_topic="/event_camera/image_raw")))


def first_windows(source: Path, windows: int) -> Path:
    """Returns a bag of the clip's first windows."""

    def cut(items: Iterable[Item]) -> Iterator[Item]:
        end_us = windows * WINDOW_US
        for item in items:
            if isinstance(item, EventBatch):
                yield replace(item, events=item.events[item.events["t_us"] < end_us])
            elif isinstance(item, Frame):
                yield from [item] * (item.mid_exposure_us <= end_us)
            elif isinstance(item, Calibration) or (item.stamp_ns or 0) < 2000 * end_us:
                yield item

    return _derived(source, f"first_{windows}", cut)


def uncalibrated(source: Path) -> Path:
    return _derived(
        source,
        "uncalibrated",
        lambda items: (item for item in items if not isinstance(item, Calibration)),
    )


def enlarged(source: Path, size: Size, events_hz: float) -> Path:
    """Returns the clip as a finer sensor would see it, at this mean rate of events."""

    def enlarge(items: list[Item]) -> Iterator[Item]:
        rng, scale = np.random.default_rng(0), np.divide(size, DAVIS346)
        total = sum(len(item.events) for item in items if isinstance(item, EventBatch))
        gain = events_hz * CLIP_US / 1e6 / total
        for item in items:
            if isinstance(item, Transform):
                yield item
            elif isinstance(item, Frame):
                yield replace(item, image=cv2.resize(item.image, size))
            elif isinstance(item, Calibration):
                matrix = np.reshape(item.matrix, (3, 3)) * np.append(scale, 1)[:, None]
                yield replace(item, size=size, matrix=tuple(matrix.ravel().tolist()))
            else:
                count = len(item.events)
                events = item.events.take(np.sort(rng.integers(count, size=round(count * gain))))
                for axis, factor in zip("xy", scale, strict=True):
                    events[axis] = (events[axis] + rng.random(len(events))) * factor
                yield replace(item, events=events, size=size)

    return _derived(source, str(size), enlarge)


def repeated(source: Path, laps: int) -> Path:
    """Returns a bag that plays the clip `laps` times, on one clock."""
    path = source.with_name(f"{source.name}_x{laps}")
    if path.exists():
        return path
    items, truths = _on_sensor_clock(source), list(Bag(source).images(TRUTH_TOPIC))
    with new_bag(path) as writer:
        bag = DriverBag(writer, "libcaer")
        for shift_us in range(0, laps * CLIP_US, CLIP_US):
            for item in items:
                if isinstance(item, EventBatch | Frame):
                    bag.write(shifted(item, shift_us))
                elif isinstance(item, Calibration) or item.stamp_ns is None:
                    # These are logged at time zero, and a reader holds every chunk that has one.
                    if not shift_us:
                        bag.write(item)
                elif item.stamp_ns < 1000 * CLIP_US:
                    bag.write(replace(item, stamp_ns=item.stamp_ns + 1000 * shift_us))
            for stamp_ns, _, labels in truths:
                bag.write_truth(stamp_ns // 1000 + shift_us, labels)
    return path


def _derived(source: Path, suffix: str, change: Callable[[list[Item]], Iterable[Item]]) -> Path:
    path = source.with_name(f"{source.name}_{suffix}")
    if not path.exists():
        _write_bag(path, change(_on_sensor_clock(source)))
    return path


def _on_sensor_clock(source: Path) -> list[Item]:
    """Reads a clip with its TF on the sensor's clock, as `DriverBag` takes it."""
    return [
        replace(item, stamp_ns=item.stamp_ns - START_NS)
        if isinstance(item, Transform) and item.stamp_ns is not None
        else item
        for item in items_of(source)
    ]


def _write_bag(path: Path, items: Iterable[Item]) -> None:
    with new_bag(path) as writer:
        bag = DriverBag(writer, "libcaer")
        for item in items:
            bag.write(item)


def _film_scan_and_rest(bench: Bench, path: Path) -> None:
    from evseg_ros.offline.simulation.scenes.opengl import open_opengl

    # MuJoCo chooses its OpenGL as it is imported.
    open_opengl()

    from evseg_ros.offline.simulation.robot.camera import CALIBRATION
    from evseg_ros.offline.simulation.scenes.assets import Assets
    from evseg_ros.offline.simulation.sensor.davis import DavisSettings
    from evseg_ros.offline.simulation.sensor.filming import film
    from picks.cells import CellSetup, filmed_cell

    rng, end_us = np.random.default_rng(bench.seed), RESTS_FROM_WINDOW * WINDOW_US + CLIP_US
    with filmed_cell(rng, Assets(), CellSetup(10)) as cell:

        def stream() -> Iterator[Item]:
            yield CALIBRATION
            stamps_us = iter(range(0, 2 * end_us, WINDOW_US // 2))
            for item in film(cell.source, DavisSettings(), rng, end_us=end_us):
                # Each window gives a batch of events and a frame, so TF comes at 80 Hz.
                pose = cell.scan.camera_pose(t_us := next(stamps_us))
                yield Transform.from_matrix("base_link", CAMERA_FRAME, pose, 1000 * t_us)
                yield item

        _write_bag(path, stream())
