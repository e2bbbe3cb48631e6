"""Samples places and directions at which parallel jaws could close on an object's outline."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array

_YAWS = np.linspace(0, np.pi, 16, endpoint=False)
# These are shares of the object's length, from its centroid.
_SHIFTS = np.array([0, -0.12, 0.12, -0.25, 0.25, -0.36, 0.36])
_OUTLINE_POINTS = 160
# The fingers hold if the sides face them to within about this angle.
_SQUARE_RAD = 0.3


class GraspCandidates(NamedTuple):
    """C grasps seen from above. `middles` and `closings` are x + iy, and `closings` has length 1.

    `widths` is the object's between the fingers. `holds` is from 0 to 1: it falls as the sides
    face away from the fingers, and as the object's centroid lies further from between them.
    """

    middles: Array
    closings: Array
    widths: Array
    holds: Array

    def where(self, chosen: Array) -> "GraspCandidates":
        return GraspCandidates(*(array[chosen] for array in self))


def sample_candidates(
    outline: Array,
    centroid: Array,
    finger_width: float,
    slack_m: float,
    yaws: list[float],
    places: int,
) -> GraspCandidates:
    """`slack_m` is how far the fingers may land beside their place. `yaws` are also tried.

    Each direction is tried at up to 7 `places` along the object.
    """
    corners = (outline - centroid) @ (1, 1j)
    sides = np.roll(corners, -1) - corners
    lengths = np.concatenate([[0], np.cumsum(np.abs(sides))])
    steps = np.linspace(0, lengths[-1], _OUTLINE_POINTS, endpoint=False)
    ring = np.interp(steps, lengths, np.append(corners, corners[0]))
    # The narrowest direction of a convex outline is at a right angle to one of its sides.
    normals = 1j * sides / (np.abs(sides) + 1e-12)
    narrowest = np.angle(
        normals[np.ptp((corners[:, None] / (normals + 1e-12)).real, axis=0).argmin()]
    )
    closings = np.exp(1j * np.append(narrowest + _YAWS, yaws))

    turned = ring / closings[:, None]
    across, along = turned.real.astype(np.float32)[:, None], turned.imag.astype(np.float32)[:, None]
    shifts = np.ptp(along, axis=2) * _SHIFTS[:places]
    beside = along - shifts[..., None].astype(np.float32)
    away = np.abs(beside)
    reach = max(finger_width / 2, float(lengths[-1]) / _OUTLINE_POINTS)

    def extent(is_under: Array) -> tuple[Array, Array]:
        # A metre added to the other points takes them out of the search, and sooner than `where`.
        others = (~is_under).astype(np.float32)
        return (across + others).min(axis=2), (across - others).max(axis=2)

    near, far = extent(away <= reach + slack_m)
    # The slope of each side is taken between the two halves of the finger that meets it.
    is_near = away <= 1.5 * reach
    first, second = extent(is_near & (beside > 0)), extent(is_near & (beside < 0))
    slopes = (np.array(first) - np.array(second)) / reach
    squareness = np.exp(-((np.arctan(slopes) / _SQUARE_RAD) ** 2).mean(axis=0) / 2)
    balance = 1 / (1 + (shifts / 0.015) ** 2)
    middles = ((near + far) / 2 + 1j * shifts) * closings[:, None] + complex(*centroid)
    return GraspCandidates(
        middles.ravel(),
        closings.repeat(shifts.shape[1]),
        (far - near).clip(0).ravel().astype(float),
        (squareness * balance * (far > near)).ravel(),
    )
