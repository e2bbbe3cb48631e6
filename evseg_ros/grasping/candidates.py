"""Samples places and directions at which parallel jaws could close on an object's outline."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # This many closing directions are spread over half a turn.
    directions: int = 16
    # The fingers are placed at these shares of the object's length from its centroid.
    shift_shares: tuple[float, ...] = (
        0,
        -0.12,
        0.12,
        -0.25,
        0.25,
        -0.36,
        0.36,
        -0.06,
        0.06,
        -0.19,
        0.19,
        -0.43,
        0.43,
    )
    outline_points: int = 160
    # The fingers hold if the sides face them to within about this angle.
    squareness_rad: float = 0.3
    # The hold halves at this distance from the centroid.
    halving_shift_m: float = 0.015


TUNING = Tuning()
_YAWS = np.linspace(0, np.pi, TUNING.directions, endpoint=False)
_SHIFTS = np.array(TUNING.shift_shares)
ALL_PLACES = len(_SHIFTS)


class GraspCandidates(NamedTuple):
    """C grasps seen from above.

    `middles` has the points between the fingers, and `closings` has the unit directions in which
    they close, both as x + iy. `widths` has the object's width between the fingers. `holds` rates
    each grasp from 0 to 1. It falls as the sides face away from the fingers, and as the object's
    centroid lies further from the line between them.
    """

    middles: Array
    closings: Array
    widths: Array
    holds: Array

    def where(self, chosen: Array) -> "GraspCandidates":
        return GraspCandidates(*(array[chosen] for array in self))


def balance_of(shifts_m: Array) -> Array:
    """Returns the share of the hold that is left at these distances from the centroid."""
    return np.asarray(1 / (1 + (shifts_m / TUNING.halving_shift_m) ** 2))


def sample_candidates(
    outline: Array,
    centroid: Array,
    finger_width: float,
    landing_error_m: float,
    yaws: list[float],
    places: int,
) -> GraspCandidates:
    """Samples closing directions, each at up to `ALL_PLACES` `places` along the object.

    The directions in `yaws` are tried too. `landing_error_m` is how far the fingers may land beside
    their place.
    """
    corners = (outline - centroid) @ (1, 1j)
    sides = np.roll(corners, -1) - corners
    lengths = np.concatenate([[0], np.cumsum(np.abs(sides))])
    steps = np.linspace(0, lengths[-1], TUNING.outline_points, endpoint=False)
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
    half_width = max(finger_width / 2, float(lengths[-1]) / TUNING.outline_points)

    def extent(is_under: Array) -> tuple[Array, Array]:
        # Adding a metre to the other points leaves them out of the search, faster than `np.where`.
        others = (~is_under).astype(np.float32)
        return (across + others).min(axis=2), (across - others).max(axis=2)

    near, far = extent(away <= half_width + landing_error_m)
    # The slope of each side is taken between the two halves of the finger that meets it.
    is_near = away <= 1.5 * half_width
    first, second = extent(is_near & (beside > 0)), extent(is_near & (beside < 0))
    slopes = (np.array(first) - np.array(second)) / half_width
    squareness = np.exp(-((np.arctan(slopes) / TUNING.squareness_rad) ** 2).mean(axis=0) / 2)
    middles = ((near + far) / 2 + 1j * shifts) * closings[:, None] + complex(*centroid)
    return GraspCandidates(
        middles.ravel(),
        closings.repeat(shifts.shape[1]),
        (far - near).clip(0).ravel().astype(float),
        (squareness * balance_of(shifts) * (far > near)).ravel(),
    )
