"""Chooses where a parallel-jaw gripper closes on an object, from above, and scores that."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.footprints import draw_clearance, draw_footprint
from evseg_ros.grasping.pixels import (
    RAY_ANGLES,
    centroid_of,
    narrowness,
    peak_offset,
    ray_lengths,
    well_inside,
)
from evseg_ros.grasping.solids import Solid, sightlines
from evseg_ros.grasping.views import DIRECTIONS, View
from evseg_ros.settings import GraspSettings

_YAWS = RAY_ANGLES[: len(RAY_ANGLES) // 2, 0].astype(float)
_CLOSING = np.exp(1j * _YAWS)
_NEARBY = (np.arange(len(_YAWS))[:, None] + np.arange(-6, 7)) % len(_YAWS)
# Between the object and each open finger: in the open, among others, and the least that will do.
_GAPS_M, _LEAST_GAP_M = np.array([[0.025], [0.012]]), 0.002
_AMPLE_CLEARANCE_M = 0.01
# As shares of a finger's length. Doubt about the top keeps the palm further above it.
_DEPTH_SHARES = (0.42, 0.65)
# Anything lower is a print or a sheet.
_FLAT_M = 0.006
_FIRM_DEPTH_M = 0.012
_FLOOR_CLEARANCE_M = 0.008
_ROUND_BELOW = 1.15
_LOYALTY = 0.3
# Errors have long tails. This brings over nine in ten inside the 95% ellipsoid.
_TAILS = 1.2
_YAW_SIGMA = 0.06
_ALONG_PALM = np.linspace(-1, 1, 5)[:, None]
_TOUCHING = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class Jaws:
    """`position` is between the fingertips, and `yaw` the closing direction.

    `width` is the object's there, and `opening` the gripper's on its way down. A `quality` of zero
    means that it cannot be done. `covariance` is 6x6: of the position, then of turns about x, y, z.
    """

    position: Array
    yaw: float
    width: float
    opening: float
    quality: float
    covariance: Array


def place_jaws(
    solid: Solid,
    views: Sequence[View],
    floor: float,
    neighbours: Sequence[Solid],
    last: Jaws | None,
    gripper: GraspSettings,
) -> Jaws | None:
    """It stays with the `last` direction unless another is clearly better."""
    depth_share = np.clip(0.9 - 2 * solid.top_sigma / gripper.finger_length, *_DEPTH_SHARES)
    # Of an object of unknown height, only the foot is sure to be there.
    depth_m = gripper.finger_length * (1 if solid.method == "support_plane" else depth_share)
    z = max(solid.top - depth_m, floor + _FLOOR_CLEARANCE_M)
    prism = sightlines(views).at_heights(*solid.sides) if solid.sides else solid.prism
    plan, footprint = draw_footprint(views, prism, is_filled=prism.width < gripper.max_opening)
    inside = (footprint > 127).view(np.uint8)
    if not inside.any():
        return None
    point = well_inside(inside, centroid_of(inside))
    lengths = ray_lengths([(footprint, point, max(inside.shape) * 3 // 5)])
    ahead, behind = lengths.clip(0.5).reshape(2, -1) * plan.pitch_m
    widths = ahead + behind
    middles = plan.corner + plan.pitch_m * complex(*point) + _CLOSING * (ahead - behind) / 2
    openings = np.minimum(widths + 2 * _GAPS_M, gripper.max_opening)
    gaps = (openings[1] - widths) / 2
    fits = np.sqrt(((gaps - _LEAST_GAP_M) / (_GAPS_M.min() - _LEAST_GAP_M)).clip(0, 1))
    fingers = _finger_corners(middles, openings, gripper)
    margin_m = _GAPS_M.max() + gripper.finger_thickness + _AMPLE_CLEARANCE_M
    around, distances = draw_clearance(views[-1], prism, z, margin_m)
    clearances_m = around.read(distances, fingers) * (plan.read(footprint, fingers) < 200)
    rooms = (clearances_m.reshape(-1, *openings.shape).min(axis=0) / _AMPLE_CLEARANCE_M).clip(0, 1)
    tall = [each for each in neighbours if each.top > z + gripper.finger_length]
    free = np.sqrt(rooms.max(axis=0)) * _palm_free(tall, middles, gripper)
    is_flat = solid.top - (floor if solid.floor is None else max(floor, solid.floor)) < _FLAT_M
    firmness = 0 if is_flat else np.clip((solid.top - z) / _FIRM_DEPTH_M, 0, 1) ** 0.5

    narrow = narrowness(widths)
    is_round = narrow.max() < _ROUND_BELOW * narrow.min()
    # The fingers slip unless they meet the sides squarely, which is where the chord is shortest.
    square = np.exp((narrow / narrow[_NEARBY].max(axis=1) - 1) / (0.3 if is_round else 0.03))
    qualities = fits * free * square * (narrow / narrow.max()) ** 0.3
    merits = qualities + 1e-3 * narrow / narrow.max()
    if last:
        merits *= 1 + _LOYALTY * np.cos(_YAWS - last.yaw) ** (400 if is_round else 8)
    best = int(merits.argmax())
    between = peak_offset(*narrow.take([best - 1, best, best + 1], mode="wrap")).clip(-0.5, 0.5)
    yaw = _YAWS[best] + (0 if is_round else _YAWS[1] * between)
    # Half a turn gives the same grasp. Take the one that turns the wrist least.
    about = last.yaw if last else 0.0
    yaw = about + (yaw - about + np.pi / 2) % np.pi - np.pi / 2
    length_m = widths[(best + len(widths) // 2) % len(widths)]
    return Jaws(
        np.array([middles[best].real, middles[best].imag, z]),
        float(yaw),
        float(widths[best]),
        float(openings[rooms[:, best].argmax(), best]),
        float(qualities[best] * firmness * _visibility(solid, views[-1])),
        _covariance(solid, _CLOSING[best], length_m),
    )


def _finger_corners(middles: Array, openings: Array, gripper: GraspSettings) -> Array:
    """(12 x openings, directions): around the open fingers, as x + iy."""
    outwards = openings / 2 + gripper.finger_thickness * np.arange(2)[:, None, None]
    corners = outwards + 0.5j * gripper.finger_width * np.arange(-1, 2)[:, None, None, None]
    return np.asarray(
        middles + _CLOSING * np.concatenate([corners, -corners]).reshape(-1, len(middles))
    )


def _palm_free(tall: Sequence[Solid], middles: Array, gripper: GraspSettings) -> Array:
    """The palm is taken to span the open fingers, and to be twice their width."""
    free = np.ones(len(middles))
    half_span_m = gripper.max_opening / 2 + gripper.finger_thickness - gripper.finger_width / 2
    places = (middles + _CLOSING * half_span_m * _ALONG_PALM)[..., None].view(float) @ DIRECTIONS
    for solid in tall:
        beyond = places - solid.prism.reach
        clearance_m = beyond.max(axis=2).min(axis=0) - gripper.finger_width
        free *= (clearance_m / _AMPLE_CLEARANCE_M).clip(0, 1)
    return free


def _visibility(solid: Solid, view: View) -> float:
    """Falls with the share of its outline that was never seen, and that others touch."""
    own = (view.labels.image == view.id).view(np.uint8)
    rim = cv2.dilate(own, _TOUCHING) > own
    touched = np.count_nonzero(view.others[rim]) / (np.count_nonzero(rim) + 1)
    return float(solid.prism.is_known.mean() ** 2 * (1 - 0.8 * touched))


def _covariance(solid: Solid, closing: complex, length_m: float) -> Array:
    covariance = np.diag([0, 0, 0, 0.02**2, 0.02**2, _YAW_SIGMA**2])
    # An error in height moves it along the line of sight, though its sides pin down half of that.
    along_ray = solid.top_sigma * np.array([*(-0.5 * solid.ray), 1])
    lengthwise = 0.04 * length_m * np.array([-closing.imag, closing.real, 0])
    unseen_m = 0.5 * length_m * (1 - solid.prism.is_known.mean())
    level = np.diag([1.0, 1, 0]) * ((0.0045 * solid.drop_m) ** 2 + unseen_m**2)
    covariance[:3, :3] = np.outer(along_ray, along_ray) + np.outer(lengthwise, lengthwise) + level
    covariance[:3, :3] *= _TAILS**2
    return covariance
