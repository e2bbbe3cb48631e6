"""Rates jaw grasps that clear the map by their chance of lifting the object, with a logistic model.

The model only ranks grasps and rules out poor ones. No collision check depends on it.
"""

from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.candidates import balance_of
from evseg_ros.grasping.grips import Grips
from evseg_ros.mapping.scene_map import ObjectShape

# A term of the log odds is a ramp: its lowest input, its highest input, and its value there.
Term = tuple[float, float, float]


@dataclass(frozen=True)
class Tuning:
    """These numbers were fitted to the outcomes of 1,677 grasps in simulated bins."""

    bias: float = -3.0
    # Sides that face away from the fingers slip out.
    log_squareness: Term = (-5, 0, 3.6)
    # A mask with a low score often covers a part of an object, or several objects.
    mask_score: Term = (0.35, 0.7, 1.7)
    # This is how far the object's edges between the fingers rise above the fingertips.
    depth_m: Term = (0.002, 0.023, 1.7)
    # This is how far inside the outline those edges begin, on the worse side. A finger there meets
    # a slope, or a side that was not measured.
    inset_m: Term = (0.005, 0.03, -1.1)
    # An object that is gripped high above the floor is likely to lie tilted on others.
    height_m: Term = (0.008, 0.046, -1.5)
    push_m: Term = (0.003, 0.017, -0.4)
    # These two were not fitted. They prefer the centroid and room beside the fingers, which matter
    # more with heavy parts and a real arm than in the simulation.
    shift_m: Term = (0, 0.03, -0.3)
    gap_m: Term = (0.005, 0.015, 0.3)

    # Friction cannot hold sides that are less square than this, which is about 42 degrees.
    min_log_squareness: float = -3
    # An object's edges are thinned to this many, and count up to this far beside the fingers.
    max_points: int = 150
    beyond_finger_m: float = 0.003
    # A grasp with these odds scores 0.5. The default `min_grasp_score` is then a chance of 65%, and
    # a score means about as good a chance as the same score for suction.
    middling_odds: float = 16.5


TUNING = Tuning()


def jaw_scores(shape: ObjectShape, floor: float, grips: Grips, finger_width: float) -> Array:
    """Returns scores from 0 to 1. `floor` is the height of the floor below the object."""
    candidates = grips.candidates
    shifts_m = np.abs(((candidates.middles - complex(*shape.centroid)) / candidates.closings).imag)
    log_squareness = np.log(candidates.holds / balance_of(shifts_m))
    depths_m, insets_m = _edges_above_tips(shape, grips, finger_width)
    log_odds = (
        TUNING.bias
        + _term(TUNING.log_squareness, log_squareness)
        + _term(TUNING.mask_score, shape.score)
        + _term(TUNING.depth_m, depths_m)
        + _term(TUNING.inset_m, insets_m)
        + _term(TUNING.height_m, grips.tips - floor)
        + _term(TUNING.push_m, np.abs(grips.pushes))
        + _term(TUNING.shift_m, shifts_m)
        + _term(TUNING.gap_m, grips.gaps.min(axis=0))
    )
    is_held = log_squareness > TUNING.min_log_squareness
    return np.asarray(is_held / (1 + TUNING.middling_odds * np.exp(-log_odds)))


def _term(term: Term, values: Array | float) -> Array:
    low, high, weight = term
    return np.asarray(np.interp(values, (low, high), (0, weight)))


def _edges_above_tips(shape: ObjectShape, grips: Grips, finger_width: float) -> tuple[Array, Array]:
    """Returns each grip's depth and inset, as `Tuning` describes them."""
    candidates = grips.candidates
    x, y, z = shape.points[:, :: shape.points.shape[1] // TUNING.max_points + 1]
    local = (x + 1j * y - candidates.middles[:, None]) * candidates.closings.conj()[:, None]
    rises_m = z - grips.tips[:, None]
    is_held = (np.abs(local.imag) < finger_width / 2 + TUNING.beyond_finger_m) & (rises_m > 0)
    outermost_m = np.where(is_held, [local.real, -local.real], -np.inf).max(axis=2)
    return (rises_m * is_held).max(axis=1), candidates.widths / 2 - outermost_m.min(axis=0)
