"""Measures how high an object is where each candidate grasp meets it, as it may lie tilted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.candidates import GraspCandidates
from evseg_ros.mapping.scene_map import ObjectShape


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated bins."""

    # An object's edges are thinned to this many.
    max_points: int = 150
    # A finger holds a side that has at least this slope.
    steep_slope: float = 2.0
    # An edge counts for a finger if it lies up to this far beside it, and this far inwards.
    beyond_finger_m: float = 0.005
    inwards_m: float = 0.012
    # An edge counts for the palm if it lies up to this far beside it. With fewer such edges than
    # this, the whole object's top is used.
    beyond_palm_m: float = 0.015
    min_points_under_palm: int = 10
    # The highest edges may be false, so this many are passed over.
    outliers: int = 1


TUNING = Tuning()


class Profile(NamedTuple):
    """An object's heights at C candidates.

    `contacts` (2, C) has the height below which each finger finds a steep side. `tops` (C,) has the
    object's greatest height under the palm.
    """

    contacts: Array
    tops: Array


def profile_of(shape: ObjectShape, candidates: GraspCandidates, finger_width: float) -> Profile:
    """Measures the heights. Where edges are too few, the object's shoulder and top are used."""
    count = len(candidates.widths)
    points = shape.points[:, :: shape.points.shape[1] // TUNING.max_points + 1]
    if points.shape[1] <= TUNING.outliers:
        return Profile(np.full((2, count), shape.shoulder), np.full(count, shape.top))
    offsets = points[0] + 1j * points[1] - candidates.middles[:, None]
    local = offsets * candidates.closings.conj()[:, None]

    def highest(heights: Array, is_counted: Array) -> Array:
        ranked = np.partition(np.where(is_counted, -heights, np.inf), TUNING.outliers, axis=-1)
        return np.asarray(-ranked[..., TUNING.outliers])

    insets = candidates.widths[:, None] / 2 - np.array([local.real, -local.real])
    is_met = (np.abs(local.imag) < finger_width / 2 + TUNING.beyond_finger_m) & (
        insets < TUNING.inwards_m
    )
    contacts = highest(points[2] - TUNING.steep_slope * insets.clip(0), is_met)
    is_under = np.abs(local.imag) < finger_width + TUNING.beyond_palm_m
    is_known = is_under.sum(axis=1) >= TUNING.min_points_under_palm
    tops = np.where(is_known, highest(points[2], is_under), shape.top).clip(None, shape.top)
    return Profile(np.where(np.isfinite(contacts), contacts, shape.shoulder), tops)
