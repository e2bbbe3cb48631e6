"""Finds an object's flat faces, and the patches on them where a suction cup could seal.

Stereo measures only edges. A patch counts as flat if the nearest edges all around it lie on one
plane. A plain dome has such an outline too, so a patch without edges must also be evenly shaded.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cameras import homogeneous, read_pixels
from evseg_ros.mapping.cells import square
from evseg_ros.mapping.scene_map import ObjectShape, SceneMap

# A ramp is a piecewise linear function, given as its inputs and then its outputs.
Ramp = tuple[tuple[float, ...], tuple[float, ...]]


@dataclass(frozen=True)
class Tuning:
    """These numbers were tuned on simulated bins like the picking benchmark's."""

    # A face needs the first number of edges. An object's edges are thinned to the second.
    min_points: int = 12
    max_points: int = 400
    max_faces: int = 3
    ransac_trials: int = 120
    steepest_rad: float = 0.7
    # An edge lies on a plane if it is within this distance plus this many standard deviations.
    flatness_m: float = 0.0012
    sigmas: float = 1.5
    # At most this many places are tried on each face.
    max_places: int = 150
    # Of this many directions around a patch, this share must end at an edge on the plane.
    sectors: int = 8
    min_support_share: float = 0.74
    # The cup's lip keeps this far inside the face.
    border_m: float = 0.002
    # A patch with fewer edges than this under the cup is plain.
    min_edges: int = 4
    # This ramp rates a patch by the share of the edges around it that lie on its plane.
    agreement: Ramp = ((0.75, 0.9, 0.97), (0.05, 0.35, 1))
    # This ramp rates a face by the share of the object's edges that rise this far above it.
    overhang: Ramp = ((0.01, 0.04, 0.12), (1, 0.45, 0.1))
    overhang_rise_m: float = 0.003
    # A plain face gets the better of two ratings. One is by the relative spread of its brightness,
    # and the other by the share of its bounding rectangle that it fills.
    shading: Ramp = ((0.045, 0.09), (0.6, 0.05))
    boxiness: Ramp = ((0.88, 0.94), (0, 0.7))


TUNING = Tuning()


class Patches(NamedTuple):
    """P flat patches on one plane, with their `places` (3, P) and their `ratings` from 0 to 1.

    `sigma` is the standard deviation of the plane's height, and `above` has the (3, N) points of
    the object that rise above the plane.
    """

    places: Array
    normal: Array
    ratings: Array
    sigma: float
    above: Array


def flat_patches(shape: ObjectShape, scene: SceneMap, radius_m: float) -> Iterator[Patches]:
    """Yields the patches for a cup of this radius face by face, the largest face first."""
    own = np.flatnonzero(scene.owners == shape.id)
    own = own[:: len(own) // TUNING.max_points + 1]
    points, sigmas = scene.points[:, own], scene.sigmas[own]
    tolerances = TUNING.flatness_m + TUNING.sigmas * sigmas
    mask = (scene.labels == shape.id).view(np.uint8)
    is_left = np.ones(len(own), bool)
    for _ in range(TUNING.max_faces):
        if np.count_nonzero(is_left) < TUNING.min_points:
            return
        plane = _fit_plane(points[:, is_left], tolerances[is_left])
        if plane is None:
            return
        rises = points[2] - plane @ homogeneous(points[:2].T)
        is_on = np.abs(rises) < tolerances
        is_left &= ~is_on
        if np.count_nonzero(is_on) >= TUNING.min_points:
            face = _Face(scene, plane, points, is_on)
            places, ratings = face.patches(mask, radius_m)
            overhang = np.mean((rises > TUNING.overhang_rise_m) & ~is_on)
            ratings *= np.interp(overhang, *TUNING.overhang)
            sigma = float(np.hypot(rises[is_on].std(), np.median(sigmas[is_on]) / 2))
            above = points[:, rises > 2 * tolerances]
            if len(ratings):
                yield Patches(places, face.normal, ratings, sigma, above)


def _fit_plane(points: Array, tolerances: Array) -> Array | None:
    """Returns a, b and c of z = ax + by + c by RANSAC, or None if every plane is too steep."""
    rng = np.random.default_rng(0)
    first, second, third = points.T[rng.integers(len(tolerances), size=(3, TUNING.ransac_trials))]
    normals = np.cross(second - first, third - first)
    is_level = np.abs(normals[:, 2]) > np.cos(TUNING.steepest_rad) * np.linalg.norm(normals, axis=1)
    if not is_level.any():
        return None
    slopes, first = -normals[is_level, :2] / normals[is_level, 2:], first[is_level]
    planes = np.column_stack([slopes, first[:, 2] - (slopes * first[:, :2]).sum(axis=1)])
    design = homogeneous(points[:2].T)
    squared_residuals = ((points[2] - planes @ design) / tolerances) ** 2
    plane = planes[np.minimum(squared_residuals, 1).sum(axis=1).argmin()]
    for _ in range(2):
        weights = (np.abs(points[2] - plane @ design) < tolerances) / tolerances
        plane = np.linalg.lstsq((design * weights).T, points[2] * weights, rcond=None)[0]
    return np.asarray(plane) if np.hypot(*plane[:2]) < np.tan(TUNING.steepest_rad) else None


class _Face:
    """One plane of an object. `is_on` marks those of the object's `points` that lie on it."""

    def __init__(self, scene: SceneMap, plane: Array, points: Array, is_on: Array) -> None:
        self._scene, self._plane, self._is_on = scene, plane, is_on
        self.normal = np.append(-plane[:2], 1) / np.hypot(np.hypot(*plane[:2]), 1)
        first = np.cross((0, 1, 0), self.normal)
        first /= np.linalg.norm(first)
        self._axes = first + 1j * np.cross(self.normal, first)
        # Each edge is put where the camera sees it on the plane, as x + iy.
        self._pixels = scene.views.pixels_of(points).T
        self._edges = self._axes @ self._on_plane(homogeneous(self._pixels))

    def patches(self, mask: Array, radius_m: float) -> tuple[Array, Array]:
        """Returns the (3, P) places of the face's flat patches, and their ratings."""
        pixels = cv2.findNonZero(mask).reshape(-1, 2)
        step = int(np.sqrt(len(pixels) / TUNING.max_places)) + 1
        places = self._on_plane(homogeneous(pixels[(pixels % step == 0).all(axis=1)]))
        hull = cv2.convexHull(_millimetres(self._edges[self._is_on]))
        middles = _millimetres(self._axes @ places).tolist()
        inside_m = np.array([cv2.pointPolygonTest(hull, at, True) for at in middles]) / 1000
        is_inside = inside_m > radius_m + TUNING.border_m
        places, inside_m = places[:, is_inside], inside_m[is_inside]

        turns = np.exp(2j * np.pi * np.arange(TUNING.sectors) / TUNING.sectors)
        ring = (radius_m * np.outer(self._axes.conj(), turns)).real
        lips = self._scene.views.pixels_of(places[..., None] + ring[:, None])
        offsets = self._edges - (self._axes @ places)[:, None]
        is_under, is_around = (np.abs(offsets) < radii * radius_m for radii in (1.2, 2))
        agreement = ((is_around & self._is_on).sum(axis=1) + 1) / (is_around.sum(axis=1) + 2)
        flatness = np.where(
            is_under.sum(axis=1) >= TUNING.min_edges,
            np.interp(agreement, *TUNING.agreement),
            self._plain_flatness(mask, hull) * ~(is_under & ~self._is_on).any(axis=1),
        )
        support = self._support(offsets)
        is_flat = read_pixels(mask, lips).all(axis=1) & (support > TUNING.min_support_share)
        room = ((inside_m - radius_m) / radius_m).clip(0, 1)
        ratings = flatness * support**2 * room**0.3
        return places[:, is_flat], ratings[is_flat]

    def _plain_flatness(self, mask: Array, hull: Array) -> float:
        """Rates how surely a face without edges is flat, and not a dome."""
        corners = cv2.convexHull(self._pixels[self._is_on].astype(np.int32))
        face = cv2.fillConvexPoly(np.zeros_like(mask), corners, 1) & mask
        shades = self._scene.picture[cv2.erode(face, square(3)) > 0]
        if not len(shades):
            return 0.0
        spread = np.ptp(np.percentile(shades, [10, 90])) / max(shades.mean(), 1e-9)
        boxiness = cv2.contourArea(hull) / (np.prod(cv2.minAreaRect(hull)[1]) + 1)
        return float(max(np.interp(spread, *TUNING.shading), np.interp(boxiness, *TUNING.boxiness)))

    def _support(self, offsets: Array) -> Array:
        """Returns each place's share of directions in which the nearest edge lies on the plane."""
        sectors = (np.angle(offsets) / (2 * np.pi) * TUNING.sectors).round() % TUNING.sectors
        is_in = sectors == np.arange(TUNING.sectors)[:, None, None]
        nearest = np.where(is_in, np.abs(offsets), np.inf).argmin(axis=2)
        return np.asarray((self._is_on[nearest] & is_in.any(axis=2)).mean(axis=0))

    def _on_plane(self, pixels: Array) -> Array:
        views, tilted = self._scene.views, np.append(-self._plane[:2], 1)
        rays = views.rays @ pixels
        lengths = (self._plane[2] - tilted @ views.origin) / (tilted @ rays)
        return np.asarray(views.origin[:, None] + rays * lengths)


def _millimetres(places: Array) -> Array:
    return np.asarray(1000 * np.column_stack([places.real, places.imag]), np.float32)
