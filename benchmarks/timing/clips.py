"""The simulated recordings that are timed. Each is made once, and kept."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.sensor.bag_writer import new_bag
from evseg_ros.sensor.bags import Bag
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame, Size, shifted
from evseg_ros.sensor.drivers import TRUTH_TOPIC
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import InputSettings
from evseg_ros.simulation.driver_bags import START_NS, DriverBag
from evseg_ros.windows.window import WINDOW_US
from timing.bench import Bench, evseg

WINDOWS = 120
CLIP_US = WINDOWS * WINDOW_US


def clip(bench: Bench, objects: int, number: int = 0) -> Path:
    """A lit bag from a camera that circles the objects, with calibration, TF and true masks."""
    seed = bench.seed + number
    path = bench.work / f"{objects}_objects_{seed}"
    if not path.exists():
        options = "--clip", WINDOWS, "--objects", objects, "--format", "libcaer", "--lit"
        evseg("simulate", *options, "--seed", seed, "--out", path)
    return path


def items_of(path: Path) -> list[Item]:
    return list(read_recording(path, InputSettings(frames_topic="/event_camera/image_raw")))


def repeated(bench: Bench, source: Path, laps: int) -> Path:
    """The clip over and over, on one clock."""
    path = bench.work / f"{source.name}_x{laps}"
    if path.exists():
        return path
    items, truths = items_of(source), list(Bag(source).images(TRUTH_TOPIC))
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
                elif (stamp_ns := item.stamp_ns - START_NS) < 1000 * CLIP_US:
                    bag.write(replace(item, stamp_ns=stamp_ns + 1000 * shift_us))
            for stamp_ns, _, labels in truths:
                bag.write_truth(stamp_ns // 1000 + shift_us, labels)
    return path


def enlarged(items: list[Item], size: Size) -> Iterator[Item]:
    """As a finer sensor would see it, with as many events for each pixel."""
    rng, scale = np.random.default_rng(0), np.divide(size, DAVIS346)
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
            events = item.events.take(np.sort(rng.integers(count, size=int(count * scale.prod()))))
            for axis, factor in zip("xy", scale, strict=True):
                events[axis] = (events[axis] + rng.random(len(events))) * factor
            yield replace(item, events=events, size=size)
