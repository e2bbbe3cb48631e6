"""Measures the heights of the reference picture's edges, by plane-sweep stereo.

The map is semi-dense: the picture is cut into cells, and each cell keeps its strongest edge pixel.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.alignment import Aligned
from evseg_ros.mapping.cameras import PosedViews, homogeneous
from evseg_ros.mapping.pictures import gradients_of
from evseg_ros.mapping.quick import nonzero, percentile

CELL_PX = 3

# An edge needs a gradient of so many times the noise, and half of that to continue.
_EDGE_SIGMAS = 7.0
# Away from the objects, only every other cell is measured once there are so many edges.
_MOST_EDGES = 3500
_MOST_PLANES = 48
# A match may differ by this share of the edge's own strength, as a new viewpoint changes its look.
_LOOK_SHARE = 0.7
_NEIGHBOURS = (5, 5)
_MAX_COST = 0.55
_MIN_LEAD, _PLAUSIBLE_COST = 0.08, 0.1


class Edges(NamedTuple):
    """N edge pixels. `pixels` is (3, N), `gradients` (2, N), and `cells` their rows and columns."""

    pixels: Array
    gradients: Array
    cells: tuple[Array, Array]
    grid_shape: tuple[int, int]

    @property
    def strengths(self) -> Array:
        return np.asarray(np.hypot(*self.gradients))

    def read(self, image: Array) -> Array:
        columns, rows = self.pixels[:2].astype(np.intp)
        return np.asarray(image[rows, columns])

    @property
    def normals(self) -> Array:
        return np.asarray(self.gradients / self.strengths)

    def on_grid(self, values: Array, blank: float = 0) -> Array:
        grid = np.full((*self.grid_shape, *values.shape[1:]), blank, values.dtype)
        grid[self.cells] = values
        return grid


@dataclass(frozen=True)
class Parallax:
    """Where the reference's edges lie in the aligned pictures, at any height.

    `shifts` (K, 2, N) is in pixels for each unit of nearness, the inverse of the drop below the
    camera. An edge stays in place at the nearness of the plane that the pictures are aligned on.
    """

    pixels: Array
    descents: Array
    epipoles: Array
    plane_nearness: float

    @classmethod
    def of(cls, edges: Edges, views: PosedViews, height: float) -> "Parallax":
        epipoles = np.linalg.solve(views.through_plane(height), views.epipoles[..., None])
        return cls(
            np.ascontiguousarray(edges.pixels, np.float32),
            (-views.rays[2] @ edges.pixels).astype(np.float32),
            epipoles.astype(np.float32),
            float(1 / (views.origin[2] - height)),
        )

    @cached_property
    def shifts(self) -> Array:
        sideways = self.epipoles[:, :2] - self.epipoles[:, 2:] * self.pixels[:2]
        return np.asarray(sideways * self.descents)

    def offsets(self, nearness: Array) -> Array:
        """Converts (planes, 1) or (1, N) nearness to the form that `places` takes."""
        return np.asarray((nearness - self.plane_nearness).astype(np.float32) * self.descents)

    def places(self, index: int, offsets: Array) -> tuple[Array, Array]:
        """Returns u and v in one picture."""
        u, v, depths = offsets * self.epipoles[index, :, :, None]
        depths += 1
        scale = np.reciprocal(depths, out=depths)
        for coordinate, pixels in zip((u, v), self.pixels, strict=False):
            coordinate += pixels
            coordinate *= scale
        return u, v


class Matches(NamedTuple):
    """Each edge's nearness, whether its match is sure, and its (N, P) costs on the P planes."""

    nearness: Array
    is_sure: Array
    costs: Array
    planes: Array

    @property
    def nearest_plausible(self) -> Array:
        """Each edge's greatest nearness at which it matches nearly as well as it does at best."""
        is_plausible = self.costs < self.costs.min(axis=1, keepdims=True) + _PLAUSIBLE_COST
        return np.asarray(self.planes[::-1][is_plausible[:, ::-1].argmax(axis=1)])

    def cost_near(self, nearness: float) -> Array:
        """Each edge's lowest cost on the planes around this one, from 0 to 1."""
        nearest = int(np.abs(self.planes - nearness).argmin())
        return np.asarray(self.costs[:, max(nearest - 1, 0) : nearest + 2].min(axis=1))


def find_edges(picture: Array, is_valid: Array, is_wanted: Array, slope_noise: float) -> Edges:
    unit = slope_noise / 8
    dx, dy = gradients_of(picture)
    whole = ((d / unit).clip(-(2**14), 2**14).astype(np.int16) for d in (dx, dy))
    ridges = cv2.Canny(*whole, 4 * _EDGE_SIGMAS, 8 * _EDGE_SIGMAS, L2gradient=True)  # type: ignore[call-overload]
    inside = cv2.erode(is_valid.view(np.uint8), np.ones((7, 7), np.uint8), borderValue=0)
    rows, columns = nonzero((ridges & inside) > 0)
    order = np.argsort(np.hypot(dx[rows, columns], dy[rows, columns]))
    shape = -(-picture.shape[0] // CELL_PX), -(-picture.shape[1] // CELL_PX)
    # Of several pixels in one cell, the strongest is written last.
    strongest = np.full(shape, -1)
    strongest[rows[order] // CELL_PX, columns[order] // CELL_PX] = order
    if np.count_nonzero(strongest >= 0) > _MOST_EDGES:
        is_odd = np.indices(shape).sum(axis=0) % 2 == 1
        strongest[is_odd & ~is_wanted[::CELL_PX, ::CELL_PX]] = -1
    cells = nonzero(strongest >= 0)
    rows, columns = rows[strongest[cells]], columns[strongest[cells]]
    gradients = np.array([dx[rows, columns], dy[rows, columns]])
    return Edges(
        homogeneous(np.column_stack([columns, rows])), gradients, (cells[0], cells[1]), shape
    )


def sweep(
    aligned: Aligned,
    reference: int,
    edges: Edges,
    parallax: Parallax,
    limits: tuple[float, float],
    slope_noise: float,
) -> Matches:
    """`limits` are the least and greatest nearness to try."""
    shifts = parallax.shifts
    steps = np.ptp(limits) * np.abs(shifts).max() + 2
    planes = np.linspace(*limits, int(np.clip(steps, 8, _MOST_PLANES)))
    costs = _costs(aligned, reference, edges, parallax, planes, slope_noise)
    # Neighbours mostly lie at one height, which settles the matches that repeat along the sweep.
    around = cv2.blur(edges.on_grid(costs), _NEIGHBOURS)[edges.cells]
    company = cv2.blur(edges.on_grid(np.ones(len(costs), np.float32)), _NEIGHBOURS)[edges.cells]
    blended = (costs + around / company[:, None]) / 2

    rows, best = np.arange(len(costs)), blended.argmin(axis=1)
    inner = best.clip(1, len(planes) - 2)
    before, least, after = (blended[rows, inner + step] for step in (-1, 0, 1))
    offsets = (before - after) / (2 * np.maximum(before + after - 2 * least, 1e-6))
    nearness = planes[inner] + offsets.clip(-1, 1) * (planes[1] - planes[0])

    is_dip = np.ones(costs.shape, bool)
    is_dip[:, 1:] &= blended[:, 1:] <= blended[:, :-1]
    is_dip[:, :-1] &= blended[:, :-1] <= blended[:, 1:]
    is_rival = is_dip & (np.abs(np.arange(len(planes)) - best[:, None]) > 2)
    lead = np.where(is_rival, blended, 1).min(axis=1) - least

    is_sure = (inner == best) & (costs[rows, best] < _MAX_COST) & (lead > _MIN_LEAD)
    return Matches(nearness, is_sure, costs, planes)


def _costs(
    aligned: Aligned, reference: int, edges: Edges, parallax: Parallax, planes: Array, noise: float
) -> Array:
    """Returns (N, planes) from 0 to 1. A picture's cost is capped, as it may not show the edge."""
    # The strongest edges must still fit in a byte.
    noise = max(noise, percentile(edges.strengths, 98) / 150)
    descriptors = [_descriptors(*pair, noise) for pair in zip(*aligned, strict=True)]
    wanted = np.tile(edges.read(descriptors[reference]), (len(planes), 1, 1))
    allowed = 6 + _LOOK_SHARE * np.abs(wanted[0, :, :3] - 128.0).sum(axis=1)
    per_unit = (1 / allowed).astype(np.float32)
    total, seen = np.zeros((2, *wanted.shape[:2]), np.float32)
    offsets = parallax.offsets(planes[:, None])
    for index, descriptor in enumerate(descriptors):
        if index != reference:
            found = cv2.remap(descriptor, *parallax.places(index, offsets), cv2.INTER_LINEAR)
            first, second, third, hidden = cv2.split(cv2.absdiff(found, wanted))
            misses = cv2.add(cv2.add(first, second), third) * per_unit
            is_seen = (hidden == 0).view(np.uint8)
            cv2.accumulateSquare(cv2.min(misses, 1.0), total, is_seen)
            cv2.accumulate(is_seen, seen)
    # A height at which few pictures show the edge is not trusted.
    lacking = np.maximum((len(descriptors) - 1) / 3 - seen, 0)
    return np.ascontiguousarray(((total + lacking) / (seen + lacking)).T)


def _descriptors(picture: Array, is_valid: Array, noise: float) -> Array:
    """Returns (H, W, 4) bytes: local contrast and gradient in units of noise, and validity."""
    unit = 1 / noise
    contrast = cv2.addWeighted(picture, unit / 2, cv2.blur(picture, (7, 7)), -unit / 2, 128)
    slopes = (cv2.Sobel(picture, -1, *o, scale=unit / 8, delta=128) for o in ((1, 0), (0, 1)))
    planes = [cv2.add(plane, 0, dtype=cv2.CV_8U) for plane in (contrast, *slopes)]
    valid = cv2.erode(is_valid * np.uint8(255), np.ones((5, 5), np.uint8), borderValue=0)
    return cv2.merge([*planes, valid])
