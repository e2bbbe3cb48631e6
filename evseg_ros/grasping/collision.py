"""Finds how far the open gripper can be lowered through the map, and still close freely.

The palm is taken to span the widest opening and both fingers, and to be twice as wide as a finger.
"""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.candidates import GraspCandidates
from evseg_ros.mapping.scene_map import ObjectShape, Obstacles
from evseg_ros.settings import GraspSettings

# The gripper stops this far above an obstacle, as an arm overshoots and a rim is never quite level.
HEADROOM_M = 0.004

_NOTHING = np.float32(-1e3)
# An outline's sides are sampled at these shares of their length.
_ALONG_SIDE = np.linspace(0, 1, 12, endpoint=False)[:, None]
# The palm may touch an object whose top comes within this distance below it.
_BELOW_PALM_M = 0.005


class Margins(NamedTuple):
    """How far the map may be off, in metres.

    `across` is in the closing direction and `along` is at a right angle to it. Both have one value
    for each candidate.
    """

    across: Array
    along: Array
    vertical: float


class Descent(NamedTuple):
    """The lowest z that the fingertips can reach, for O openings and C candidates.

    `fingers` (O, C) is the limit set by obstacles that the fingers would come down on or close on,
    and `palm` (C,) is that set by obstacles under the palm.
    """

    fingers: Array
    palm: Array


class Envelope(NamedTuple):
    """The size of a gripper on its way down, which is `opening` wide between its fingers."""

    opening: float
    max_opening: float
    finger_length: float
    finger_width: float
    finger_thickness: float


def palm_radius(gripper: GraspSettings | Envelope) -> float:
    """Returns the distance from the gripper's axis to the palm's corners."""
    return float(np.hypot(gripper.max_opening / 2 + gripper.finger_thickness, gripper.finger_width))


def clearance_of(shape: ObjectShape, tips: Array, yaw: float, gripper: Envelope) -> float:
    """Returns how far an object can slide before it touches the lowered, open gripper."""
    corners = (shape.outline - tips[:2]) @ (1, 1j) * np.exp(-1j * yaw)
    ring = corners + _ALONG_SIDE * (np.roll(corners, -1) - corners)
    across, along = np.abs(ring.real), np.abs(ring.imag)

    def distance_to(middle: float, half_span: float, half_width: float) -> float:
        gaps = np.abs(across - middle) - half_span, along - half_width
        return float(np.hypot(*np.maximum(gaps, 0)).min())

    thickness = gripper.finger_thickness
    if shape.top + shape.bulge + _BELOW_PALM_M > tips[2] + gripper.finger_length:
        return distance_to(0, gripper.max_opening / 2 + thickness, gripper.finger_width)
    return distance_to((gripper.opening + thickness) / 2, thickness / 2, gripper.finger_width / 2)


def lower_gripper(
    candidates: GraspCandidates,
    openings: Array,
    obstacles: Obstacles,
    margins: Margins,
    gripper: GraspSettings,
    pushes: Array | float = 0.0,
) -> Descent:
    """Lowers the gripper at C candidates. `openings` is (O, C).

    The gripper stands off each candidate's middle by `pushes`, along its closing direction.
    """
    if not len(obstacles.radii):
        clear = np.full(openings.shape, _NOTHING)
        return Descent(clear, clear[0])
    # The highest obstacles come first, so the first one that a part hits is the one that stops it.
    obstacles = obstacles.take(np.argsort(-obstacles.tops[2]))
    origin = candidates.middles[0]
    places = (obstacles.tops[0] + 1j * obstacles.tops[1] - origin).astype(np.complex64)
    middles = (candidates.middles - origin).astype(np.complex64)
    local = (places - middles[:, None]) * candidates.closings.conj().astype(np.complex64)[:, None]
    radii, heights = obstacles.radii.astype(np.float32), obstacles.tops[2].astype(np.float32)
    across = np.abs(local.real - np.reshape(pushes, (-1, 1)).astype(np.float32))
    along = np.abs(local.imag)
    # The fingers close on what lies beside the object. They also close on what was measured within
    # its width, as its convex outline may take in a post or a neighbour.
    is_closed_on = np.abs(local.real) > candidates.widths[:, None] / 2
    is_closed_on |= (along < gripper.finger_width / 2) & obstacles.is_measured
    along -= radii + margins.along[:, None].astype(np.float32)
    across_margins = radii + margins.across[:, None].astype(np.float32)
    nearest, furthest = across - across_margins, across + across_margins

    def highest(is_hit: Array) -> Array:
        return np.where(is_hit.any(axis=-1), heights[is_hit.argmax(axis=-1)], _NOTHING)

    half_span = gripper.max_opening / 2 + gripper.finger_thickness
    palm = highest((nearest < half_span) & (along < gripper.finger_width))
    inner_sides = openings[..., None].astype(np.float32) / 2
    fingers = highest(
        (along < gripper.finger_width / 2)
        & (nearest < inner_sides + gripper.finger_thickness)
        & (is_closed_on | (furthest > inner_sides))
    )
    above_m = margins.vertical + HEADROOM_M
    return Descent(fingers + above_m, palm + above_m - gripper.finger_length)
