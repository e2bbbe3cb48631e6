"""An object's true shadow from straight above, which grasps are judged by."""

from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.pixels import centroid_of

_PITCH_M = 0.0005


class TrueFootprint(NamedTuple):
    """In metres. `points` (N, 2) fill it. `width` and `yaw` are across its smallest rectangle."""

    centroid: Array
    points: Array
    top: float
    width: float
    yaw: float


def true_footprint(triangles: Array) -> TrueFootprint:
    corner = triangles[..., :2].min(axis=(0, 1))
    cells = ((triangles[..., :2] - corner) / _PITCH_M).round().astype(np.int32)
    shadow = np.zeros(cells.max(axis=(0, 1))[::-1] + 1, np.uint8)
    for each in cells:
        cv2.fillConvexPoly(shadow, each, 1)
    _, sides, degrees = cv2.minAreaRect(cells.reshape(-1, 2))
    return TrueFootprint(
        corner + _PITCH_M * np.array(centroid_of(shadow)),
        corner + _PITCH_M * np.argwhere(shadow)[:, ::-1],
        float(triangles[..., 2].max()),
        _PITCH_M * min(sides),
        float(np.radians(degrees + 90 * (sides[1] < sides[0]))),
    )
