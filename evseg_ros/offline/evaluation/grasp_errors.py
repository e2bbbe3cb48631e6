"""Measures how far a grasp is from the truth, for `evseg evaluate` and the picking benchmark."""

import math
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.settings import GraspSettings

# A footprint is round if its longest extent is at most this many times its shortest.
_ROUND_BELOW = 1.15
# The default fingers are used with any gripper, so that figures can be compared.
_FINGER_WIDTH_M = GraspSettings().finger_width


class GraspTarget(NamedTuple):
    """A true object to compare a grasp with, in metres and in the grasp's frame.

    `centre` is its x and y. `width` and the unit vector `closing` (3,) are those of one true grasp.
    If its footprint, the outline seen from straight above, is known, `points` (N, 2) fill it.
    """

    centre: Array
    top: float
    width: float
    closing: Array
    points: Array | None = None


class GraspError(NamedTuple):
    """The errors of one grasp.

    The height and the width are the grasp's less the truth's. A round object's yaw error is NaN.
    """

    sideways_m: float
    height_m: float
    width_m: float
    yaw_degrees: float


def closing_yaw(grasp: Grasp) -> float:
    return float(np.arctan2(grasp.pose[1, 1], grasp.pose[0, 1]))


def grasp_error(grasp: Grasp, target: GraspTarget) -> GraspError:
    """Compares a grasp with its true object.

    Without a footprint nothing shows a symmetry, so only the one true grasp counts as right.
    """
    if target.points is None:
        width_m = target.width
        alignment = abs(float(target.closing @ grasp.pose[:3, 1]))
        yaw_degrees = math.degrees(math.acos(min(alignment, 1)))
    else:
        offsets = (target.points[::3] - grasp.pose[:2, 3]) @ (1, 1j)
        width_m = _extent_between_fingers(offsets, closing_yaw(grasp))
        turn = closing_yaw(grasp) - math.atan2(target.closing[1], target.closing[0])
        # Closing along either of the object's axes will do.
        yaw_degrees = math.nan if _is_round(offsets) else abs((math.degrees(turn) + 45) % 90 - 45)
    return GraspError(
        math.dist(grasp.pose[:2, 3], target.centre),
        float(grasp.top - target.top),
        float(grasp.width - width_m),
        yaw_degrees,
    )


def _extent_between_fingers(offsets: Array, yaw: float) -> float:
    """Returns the object's extent along the closing direction, in the strip that the fingers sweep.

    `offsets` are the footprint's points relative to the grasp, as complex numbers. If the fingers
    miss the object, the points nearest to that strip count.
    """
    turned = offsets * np.exp(-1j * yaw)
    aside = np.abs(turned.imag)
    return float(np.ptp(turned.real[aside <= max(_FINGER_WIDTH_M / 2, aside.min())]))


def _is_round(offsets: Array) -> bool:
    extents = np.ptp((offsets[::7, None] * np.exp(1j * np.linspace(0, np.pi, 36))).real, axis=0)
    return bool(extents.max() <= _ROUND_BELOW * extents.min())
