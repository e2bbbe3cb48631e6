"""A parallel-jaw grasp in the image, from one object's mask."""

from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array

_MAX_RAY_SAMPLES = 96
_DIRECTIONS = 48
RAY_ANGLES = np.pi / _DIRECTIONS * np.arange(2 * _DIRECTIONS, dtype=np.float32)[:, None]
_RAYS = np.cos(RAY_ANGLES.T), np.sin(RAY_ANGLES.T)
# Depths as a share of the deepest: enough to keep the centroid, and wanted of its stand-in.
_CENTROID_DEPTH = 0.5
_STAND_IN_DEPTH = 0.8

# Chords are flat near their minimum and noisy by a pixel, so neighbouring angles are averaged.
_APART = np.sin(RAY_ANGLES[:_DIRECTIONS] - RAY_ANGLES[:_DIRECTIONS].T)
_SMOOTHING = np.exp(-0.5 * (_APART / 0.2) ** 2)


@dataclass(frozen=True)
class PixelGrasp:
    """`point` is (u, v). `angle` is the closing direction, in radians from +u towards +v."""

    point: tuple[float, float]
    angle: float
    width: float


@dataclass(frozen=True)
class Outline:
    """`box` is left, top, width and height, in whole pixels."""

    area: int
    box: tuple[int, int, int, int]
    centroid: tuple[float, float]
    grasp: PixelGrasp


def outline(mask: Array, origin: tuple[int, int] = (0, 0)) -> Outline:
    """Measures a boolean mask, not empty, whose top left pixel lies at `origin` in the image."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    padded = np.zeros((height + 2, width + 2), np.uint8)
    padded[1:-1, 1:-1] = mask[y : y + height, x : x + width]
    left, top = origin[0] + x - 1, origin[1] + y - 1
    centroid = centroid_of(padded)
    point = well_inside(padded, centroid)
    angle, opening = _narrowest_chord(padded, point)
    return Outline(
        area=cv2.countNonZero(padded),
        box=(left + 1, top + 1, width, height),
        centroid=(centroid[0] + left, centroid[1] + top),
        grasp=PixelGrasp((point[0] + left, point[1] + top), angle, opening),
    )


def centroid_of(mask: Array) -> tuple[float, float]:
    moments = cv2.moments(mask, binaryImage=True)
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]


def well_inside(mask: Array, centroid: tuple[float, float]) -> tuple[float, float]:
    """The centroid, unless it lies in a hole or near an edge, as for a ring or an L."""
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_3)
    deepest = depth.max()
    x, y = int(centroid[0]), int(centroid[1])
    # All four pixels around it, so that it is inside however a caller rounds it.
    if depth[y : y + 2, x : x + 2].min() >= _CENTROID_DEPTH * deepest:
        return centroid
    rows, columns = np.nonzero(depth >= _STAND_IN_DEPTH * deepest)
    nearest = np.argmin((columns - centroid[0]) ** 2 + (rows - centroid[1]) ** 2)
    return float(columns[nearest]), float(rows[nearest])


def ray_lengths(mask: Array, point: tuple[float, float], reach: int) -> Array:
    """From the point to the edge of a uint8 mask that is 255 inside, at each of `RAY_ANGLES`."""
    samples = min(reach, _MAX_RAY_SAMPLES)
    radii = np.arange(samples, dtype=np.float32)[:, None] * np.float32(reach / samples)
    x, y = (np.float32(start) + steps * radii for start, steps in zip(point, _RAYS, strict=True))
    rays = cv2.remap(mask, x, y, cv2.INTER_LINEAR)
    # A ray ends at the first edge that it meets.
    lengths = np.minimum.accumulate(rays, axis=0).sum(axis=0, dtype=np.uint16) / 255 - 0.5
    return np.asarray(lengths * (reach / samples))


def narrowness(chords: Array) -> Array:
    """Highest at the direction in which the chords around it are shortest."""
    return np.asarray(_SMOOTHING @ (1 / chords))


def _narrowest_chord(mask: Array, point: tuple[float, float]) -> tuple[float, float]:
    """The angle, in [-pi/2, pi/2), and the length of the shortest line across the mask here."""
    # No shortest line is longer than the mask's shorter side.
    lengths = ray_lengths(mask * np.uint8(255), point, min(mask.shape))
    chords = lengths[:_DIRECTIONS] + lengths[_DIRECTIONS:]
    best = int(np.argmax(narrowness(chords)))
    return float((np.pi * best / _DIRECTIONS + np.pi / 2) % np.pi - np.pi / 2), float(chords[best])
