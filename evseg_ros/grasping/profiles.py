"""Measures how high an object is where each candidate grasp meets it, as it may lie tilted."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.candidates import GraspCandidates
from evseg_ros.mapping.scene_map import ObjectShape

_MOST_POINTS = 150
# A finger holds a side that rises by this much for each metre that it recedes.
_STEEP_SIDE = 2.0
# The edges that count reach this far beyond a finger's side and the palm's, and this far inwards.
_BEYOND_FINGER_M, _BEYOND_PALM_M, _INWARDS_M = 0.005, 0.015, 0.012
# The highest edges may be false, so this many are passed over.
_OUTLIERS = 1
_LEAST_POINTS_UNDER_PALM = 10


class Profile(NamedTuple):
    """`contacts` is (2, C): the height below which each finger finds a steep side.

    `tops` (C,) is the object's greatest height under the palm.
    """

    contacts: Array
    tops: Array


def profile_of(shape: ObjectShape, candidates: GraspCandidates, finger_width: float) -> Profile:
    """Where too few edges were measured, the whole object's shoulder and top stand in."""
    count = len(candidates.widths)
    points = shape.points[:, :: shape.points.shape[1] // _MOST_POINTS + 1]
    if points.shape[1] <= _OUTLIERS:
        return Profile(np.full((2, count), shape.shoulder), np.full(count, shape.top))
    offsets = points[0] + 1j * points[1] - candidates.middles[:, None]
    local = offsets * candidates.closings.conj()[:, None]

    def highest(heights: Array, is_counted: Array) -> Array:
        ranked = np.partition(np.where(is_counted, -heights, np.inf), _OUTLIERS, axis=-1)
        return np.asarray(-ranked[..., _OUTLIERS])

    insets = candidates.widths[:, None] / 2 - np.array([local.real, -local.real])
    is_met = (np.abs(local.imag) < finger_width / 2 + _BEYOND_FINGER_M) & (insets < _INWARDS_M)
    contacts = highest(points[2] - _STEEP_SIDE * insets.clip(0), is_met)
    is_under = np.abs(local.imag) < finger_width + _BEYOND_PALM_M
    is_known = is_under.sum(axis=1) >= _LEAST_POINTS_UNDER_PALM
    tops = np.where(is_known, highest(points[2], is_under), shape.top).clip(None, shape.top)
    return Profile(np.where(np.isfinite(contacts), contacts, shape.shoulder), tops)
