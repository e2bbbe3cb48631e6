"""Finds an object's true footprint, its outline from straight above, to judge grasps by."""

from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.pixels import centroid_of

_PITCH_M = 0.0005


class TrueFootprint(NamedTuple):
    """An object's footprint, in metres.

    The (N, 2) `points` fill it, and `top` is the object's highest z. `width` is the short side of
    the smallest rectangle around it, and `yaw` is that side's direction.
    """

    centroid: Array
    points: Array
    top: float
    width: float
    yaw: float


def true_footprint(triangles: Array) -> TrueFootprint:
    corner, cells, shadow = _grid(triangles[..., :2])
    for triangle in cells:
        cv2.fillConvexPoly(shadow, triangle, 1)
    _, sides, degrees = cv2.minAreaRect(cells.reshape(-1, 2))
    return TrueFootprint(
        corner + _PITCH_M * np.array(centroid_of(shadow)),
        _points(corner, shadow),
        float(triangles[..., 2].max()),
        _PITCH_M * min(sides),
        float(np.radians(degrees + 90 * (sides[1] < sides[0]))),
    )


def polygon_around(points: Array) -> Array:
    """Returns the (M, 2) outer edge of a footprint's points, which is small enough to store."""
    corner, cells, shadow = _grid(points)
    shadow[cells[:, 1], cells[:, 0]] = 1
    contours, _ = cv2.findContours(shadow, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    edge = max(contours, key=cv2.contourArea)
    return np.asarray(corner + _PITCH_M * cv2.approxPolyDP(edge, 1, closed=True)[:, 0])


def points_within(polygon: Array) -> Array:
    """Returns (N, 2) points that fill an (M, 2) polygon, as those of a `TrueFootprint` do."""
    corner, cells, shadow = _grid(polygon)
    cv2.fillPoly(shadow, [cells], 1)
    return _points(corner, shadow)


def _grid(places: Array) -> tuple[Array, Array, Array]:
    """Returns the corner of a grid around (..., 2) places, their cells, and the blank grid."""
    corner = places.reshape(-1, 2).min(axis=0)
    cells = ((places - corner) / _PITCH_M).round().astype(np.int32)
    return corner, cells, np.zeros(cells.reshape(-1, 2).max(axis=0)[::-1] + 1, np.uint8)


def _points(corner: Array, shadow: Array) -> Array:
    return np.asarray(corner + _PITCH_M * np.argwhere(shadow)[:, ::-1])
