"""Spoils a recording's calibration, TF, clock or masks, as real cells do."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.sensor.driver_bags import DriverBag
from evseg_ros.pipeline import Result
from evseg_ros.sensor.bag_writer import new_bag
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import Frame
from evseg_ros.sensor.drivers import START_NS
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.recordings import read_recording


@dataclass(frozen=True)
class GraspInputs:
    """Everything that grasps are estimated from. `truth` maps each window's stamp to its masks."""

    calibration: Calibration
    transforms: list[Transform]
    results: list[Result]
    truth: dict[int, Array]


Fault = Callable[[GraspInputs, Generator], GraspInputs]


def no_fault(inputs: GraspInputs, rng: Generator) -> GraspInputs:
    return inputs


def rig_fault(mount_m: float = 0, degrees: float = 0, focal: float = 0, late_s: float = 0) -> Fault:
    """Makes a fault in which each error has exactly the given size, in a random direction.

    The camera's stamps are late by `late_s`.
    """

    def spoil(inputs: GraspInputs, rng: Generator) -> GraspInputs:
        shift, axis = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
        turn = Rotation.from_rotvec(degrees * axis, degrees=True)
        mount, *moving = inputs.transforms
        mount = replace(
            mount,
            position=tuple(mount.position + mount_m * shift),
            orientation=tuple((Rotation.from_quat(mount.orientation) * turn).as_quat()),
        )
        matrix = np.array(inputs.calibration.matrix, float)
        matrix[[0, 4]] *= 1 + focal * rng.choice([-1, 1])
        calibration = replace(inputs.calibration, matrix=tuple(matrix))
        transforms = [mount, *(_later(link, -round(1e9 * late_s)) for link in moving)]
        return replace(inputs, calibration=calibration, transforms=transforms)

    return spoil


def placeholder_calibration(inputs: GraspInputs, rng: Generator) -> GraspInputs:
    width, height = size = inputs.calibration.size
    matrix = width, 0, width / 2, 0, width, height / 2, 0, 0, 1
    return replace(inputs, calibration=Calibration(size, matrix, (0,) * 5))


def time_steps_back(inputs: GraspInputs, rng: Generator) -> GraspInputs:
    """Makes the stamps fall behind TF's by 20 to 400 ms, in the second half of the scan."""
    first, step_ns = rng.integers(24, 44), int(rng.uniform(0.02, 0.4) * 1e9)
    stepped = [
        replace(result, window=replace(result.window, host_ns=result.window.host_ns - step_ns))
        for result in inputs.results[first:]
    ]
    return replace(inputs, results=inputs.results[:first] + stepped)


def other_robot(inputs: GraspInputs, rng: Generator) -> GraspInputs:
    """Passes TF through a bag that also holds a second robot's, with the same frame names."""
    frame = next(result.window.frame for result in inputs.results if result.window.frame)
    offset = rng.normal(0, 0.05, 3)
    with tempfile.TemporaryDirectory() as folder:
        with new_bag(Path(folder) / "bag") as writer:
            bag = DriverBag(writer, "libcaer")
            bag.write(frame)
            for link in inputs.transforms:
                bag.write(link)
                other = replace(_later(link, 10**6), position=tuple(link.position + offset))
                bag.write_transform(other, "/arm2")
        items = [
            item for item in read_recording(Path(folder) / "bag") if not isinstance(item, Frame)
        ]
    links = [_later(item, -START_NS) for item in items if isinstance(item, Transform)]
    return replace(inputs, transforms=links)


def _later(link: Transform, by_ns: int) -> Transform:
    return link if link.stamp_ns is None else replace(link, stamp_ns=link.stamp_ns + by_ns)


def _erased_masks(
    erase: Callable[[Array, Array], Array], inputs: GraspInputs, rng: Generator
) -> GraspInputs:
    """Replaces the results' masks with the true masks, less the pixels that `erase` marks.

    `erase` is given one mask's (N, 2) offsets from its centroid in standard deviations, and a
    random direction.
    """
    angles = rng.uniform(0, 2 * np.pi, 256)
    results = []
    for result in inputs.results:
        masks = inputs.truth[result.stamp_us].astype(np.uint16)
        for number in np.unique(masks)[1:]:
            pixels = cv2.findNonZero((masks == number).view(np.uint8)).reshape(-1, 2)
            offsets = (pixels - pixels.mean(axis=0)) / (pixels.std(axis=0) + 1e-6)
            direction = np.array([np.cos(angles[number]), np.sin(angles[number])])
            columns, rows = pixels[erase(offsets, direction)].T
            masks[rows, columns] = 0
        results.append(Result.of_masks(result.window, masks))
    return replace(inputs, results=results)


true_masks = partial(_erased_masks, lambda offsets, _: np.zeros(len(offsets), bool))
# The hole lies off the middle, so it often breaks through the outline.
false_holes = partial(
    _erased_masks, lambda offsets, side: np.hypot(*(offsets - 0.6 * side).T) < 1.1
)
partial_masks = partial(_erased_masks, lambda offsets, side: offsets @ side > 0.25)
# About half of the objects have no mask at all.
missing_masks = partial(_erased_masks, lambda offsets, side: np.full(len(offsets), side[0] > 0))
