"""Computes the camera's path for a scan."""

from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.picking.answers import ScanAdvice


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated bins."""

    # The arc's radius is this share of the camera's height, and it turns through this angle.
    radius_share: float = 0.13
    turn_rad: float = 1.5 * np.pi
    # This last share of the turn spirals in to the middle.
    spiral_share: float = 0.45


TUNING = Tuning()
_WAYPOINTS = 25


def arc(camera: Array, height_m: float, direction: Array) -> list[Array]:
    """Returns level poses that circle the pose `camera` and end at it. The wrist does not turn.

    The path sets off along `direction`. A map is best from the middle of its views, and masks are
    best at the end of a scan, so this path makes those two the same place.
    """
    progress = np.linspace(0, 1, _WAYPOINTS)
    radii = np.sin(np.pi / 2 * ((1 - progress) / TUNING.spiral_share).clip(0, 1))
    angles = np.arctan2(direction[1], direction[0]) - np.pi / 2 + TUNING.turn_rad * progress
    poses = np.repeat(camera[None], _WAYPOINTS, axis=0)
    poses[:, :2, 3] += (TUNING.radius_share * height_m * radii * [np.cos(angles), np.sin(angles)]).T
    return list(poses)


def scan_path(
    overview: Array, heights_m: tuple[float, float], advice: ScanAdvice | None = None
) -> list[Array]:
    """Returns a path that follows the advice, or else circles the camera's pose `overview`.

    `heights_m` has the camera's height above the bin's floor at `overview`, and then its height for
    a close-up.
    """
    if advice is None:
        return arc(overview, heights_m[0], np.array([1.0, 0, 0]))
    camera, height_m = overview.copy(), heights_m[advice.is_close_up]
    camera[2, 3] += height_m - heights_m[0]
    camera[:2, 3] = advice.target[:2] + height_m * overview[:2, 2] / overview[2, 2]
    return arc(camera, height_m, advice.direction)
