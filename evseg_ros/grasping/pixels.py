"""Finds a parallel-jaw grasp in the image, from one object's mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array

_MAX_RAY_SAMPLES = 96
_DIRECTIONS = 24
RAY_ANGLES = np.pi / _DIRECTIONS * np.arange(2 * _DIRECTIONS, dtype=np.float32)[:, None]
# These are the (samples, angles) offsets along the rays, as x + iy and a pixel apart.
_RAYS = (np.arange(_MAX_RAY_SAMPLES)[:, None] * np.exp(1j * RAY_ANGLES.T)).astype(np.complex64)
# A point's depth is its distance from the mask's edge. The centroid is the grasp point if it has
# the first share of the greatest depth. Otherwise the nearest point with the second share is.
_CENTROID_DEPTH = 0.5
_STAND_IN_DEPTH = 0.8

# Chords are flat near their minimum and noisy by a pixel, so neighbouring angles are averaged.
_APART = np.sin(RAY_ANGLES[:_DIRECTIONS] - RAY_ANGLES[:_DIRECTIONS].T)
_SMOOTHING = np.exp(-0.5 * (_APART.astype(float) / 0.2) ** 2)
_AROUND = np.array([[-1], [0], [1]])


@dataclass(frozen=True)
class PixelGrasp:
    """A grasp in the image, whose `point` is (u, v) and whose `width` is in pixels.

    `angle` is the closing direction, in radians from +u towards +v.
    """

    point: tuple[float, float]
    angle: float
    width: float


@dataclass(frozen=True)
class Outline:
    """The measurements of one mask. `box` is left, top, width and height, in whole pixels."""

    area: int
    box: tuple[int, int, int, int]
    centroid: tuple[float, float]
    grasp: PixelGrasp


def outlines(masks: Sequence[tuple[Array, tuple[int, int]]]) -> list[Outline]:
    """Measures boolean masks, of which none may be empty.

    Each mask comes with the place of its top left pixel in the image.
    """
    if not masks:
        return []
    starts, measures, areas = [], [], []
    for mask, origin in masks:
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        padded = np.zeros((height + 2, width + 2), np.uint8)
        np.negative(mask[y : y + height, x : x + width].view(np.uint8), out=padded[1:-1, 1:-1])
        moments = cv2.moments(padded)
        centroid = _centroid(moments)
        areas.append(round(moments["m00"] / 255))
        # The shortest chord is never longer than the mask's shorter side.
        starts.append((padded, centroid, min(padded.shape)))
        measures.append(((origin[0] + x, origin[1] + y, width, height), centroid))
    rays = ray_lengths(starts)
    for index, nearest in enumerate(rays.min(axis=1).tolist()):
        padded, centroid, side = starts[index]
        # No point lies deeper than half the shorter side, which spares most masks the search.
        if nearest < _CENTROID_DEPTH * side / 2 + 1:
            starts[index] = padded, well_inside(padded, centroid), side
    if moved := [index for index, start in enumerate(starts) if start[1] != measures[index][1]]:
        rays[moved] = ray_lengths([starts[index] for index in moved])
    chords = rays.reshape(len(masks), 2, -1).sum(axis=1)
    narrow = narrowness(chords)
    rows, bests = np.arange(len(masks)), narrow.argmax(axis=1)
    around = narrow[rows, (bests + _AROUND) % _DIRECTIONS]
    turns = (bests + peak_offset(*around)) / _DIRECTIONS
    found = []
    for (_, point, _), (box, centroid), area, width_px, turn in zip(
        starts, measures, areas, chords[rows, bests].tolist(), turns.tolist(), strict=True
    ):
        left, top = box[0] - 1, box[1] - 1
        angle = (np.pi * turn + np.pi / 2) % np.pi - np.pi / 2
        grasp = PixelGrasp((point[0] + left, point[1] + top), angle, width_px)
        middle = centroid[0] + left, centroid[1] + top
        found.append(Outline(area, box, middle, grasp))
    return found


def centroid_of(mask: Array) -> tuple[float, float]:
    return _centroid(cv2.moments(mask, binaryImage=True))


def _centroid(moments: Mapping[str, float]) -> tuple[float, float]:
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]


def well_inside(mask: Array, centroid: tuple[float, float]) -> tuple[float, float]:
    """Returns the centroid, or a point well inside if that lies in a hole or near an edge.

    The centroid of a ring or of an L is no place for a grasp.
    """
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_3)
    deepest = depth.item(depth.argmax())
    x, y = int(centroid[0]), int(centroid[1])
    # All four pixels around the centroid count, so that it is inside however a caller rounds it.
    if min(depth[y : y + 2, x : x + 2].flat) >= _CENTROID_DEPTH * deepest:
        return centroid
    rows, columns = np.nonzero(depth >= _STAND_IN_DEPTH * deepest)
    nearest = np.argmin((columns - centroid[0]) ** 2 + (rows - centroid[1]) ** 2)
    return float(columns[nearest]), float(rows[nearest])


def ray_lengths(starts: Sequence[tuple[Array, tuple[float, float], int]]) -> Array:
    """Returns the (masks, angles) distances to each mask's edge, along the `RAY_ANGLES`.

    Each start has a uint8 mask that is 255 inside, the point at which the rays begin, and their
    greatest length.
    """
    samples = [min(max_length, _MAX_RAY_SAMPLES) for _, _, max_length in starts]
    steps = [max_length / count for (_, _, max_length), count in zip(starts, samples, strict=True)]
    rays = np.zeros((max(samples), len(starts), len(RAY_ANGLES)), np.uint8)
    for index, (mask, point, _) in enumerate(starts):
        places = _RAYS[: samples[index], :, None] * steps[index] + complex(*point)
        rays[: len(places), index] = cv2.remap(
            mask, places.view(np.float32), None, cv2.INTER_LINEAR
        )
    # A ray ends at the first edge that it meets. `np.minimum.accumulate` takes five times as long.
    for doubling in range((len(rays) - 1).bit_length()):
        rays[1 << doubling :] = np.minimum(rays[1 << doubling :], rays[: -(1 << doubling)])
    return np.asarray((rays.sum(axis=0, dtype=np.uint16) / 255 - 0.5) * np.array(steps)[:, None])


def peak_offset(before: Array, peak: Array, after: Array) -> Array:
    """Returns the peak of the parabola through three values, in steps from the middle one."""
    return np.asarray((after - before) / (2 * np.maximum(2 * peak - before - after, 1e-9)))


def narrowness(chords: Array) -> Array:
    """Rates each direction along the last axis by how short the chords around it are."""
    return np.asarray((1 / chords) @ _SMOOTHING)
