"""Measures the heights of the reference picture's edges, by plane-sweep stereo.

The map is semi-dense: the picture is cut into cells, and each cell keeps its strongest edge pixel.

A point's drop is its vertical distance below the reference camera. Parallax is nearly proportional
to the inverse drop, so the sweep's level planes are evenly spaced in that.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.alignment import AlignedPictures
from evseg_ros.mapping.cameras import PosedViews, homogeneous
from evseg_ros.mapping.pictures import gradients_of
from evseg_ros.mapping.quick import nonzero, percentile


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # An edge needs a gradient of this many times the noise to start, and half of that to continue.
    edge_sigmas: float = 7.0
    # This many times the noise is enough where a mask's outline says that there is an edge.
    expected_edge_sigmas: float = 2.5
    # With more edges than this, only every other cell is measured away from the objects.
    max_edges: int = 3500
    max_planes: int = 48
    # A match may differ by this share of the edge's own strength, as a new viewpoint changes the
    # edge's appearance.
    appearance_share: float = 0.7
    # Each edge's costs are blended with those of the edges in a window of this size.
    aggregation_cells: tuple[int, int] = (5, 5)
    # Costs are from 0 to 1. A match is sure if its cost is under this limit, and lower than every
    # other local minimum by this margin.
    max_cost: float = 0.55
    uniqueness_margin: float = 0.08
    # A plane is plausible for an edge if its cost is within this margin of the lowest.
    plausible_cost_margin: float = 0.1


TUNING = Tuning()
CELL_PX = 3


class Edges(NamedTuple):
    """N edge pixels, of which each cell of a grid has at most one.

    `pixels` is (3, N), and `gradients` is (2, N). `cells` has their rows and columns in the grid.
    An edge that `is_faint` was taken only because one was expected there, and may be noise.
    """

    pixels: Array
    gradients: Array
    cells: tuple[Array, Array]
    grid_shape: tuple[int, int]
    is_faint: Array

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
    """Says where the reference's edges lie in the aligned pictures, for any height.

    An edge stays in place if it lies on the plane that the pictures are aligned on. `descents` has
    the drop of each edge's ray for each unit of depth.
    """

    pixels: Array
    descents: Array
    epipoles: Array
    plane_inverse_drop: float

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
        """The edges' (K, 2, N) shifts in pixels, for each unit of inverse drop."""
        sideways = self.epipoles[:, :2] - self.epipoles[:, 2:] * self.pixels[:2]
        return np.asarray(sideways * self.descents)

    def offsets(self, inverse_drops: Array) -> Array:
        """Converts inverse drops, which broadcast against `descents`, for `places`."""
        return np.asarray(
            (inverse_drops - self.plane_inverse_drop).astype(np.float32) * self.descents
        )

    def places(self, index: int, offsets: Array) -> tuple[Array, Array]:
        """Returns the edges' u and v in the picture with this index."""
        u, v, depths = (offsets * part for part in self.epipoles[index, :, 0])
        depths += 1
        scale = np.reciprocal(depths, out=depths)
        for coordinate, pixels in zip((u, v), self.pixels, strict=False):
            coordinate += pixels
            coordinate *= scale
        return u, v

    def repeated(self, count: int) -> "Parallax":
        """Returns a form whose `offsets` and `places` are (N, count), for so many planes."""
        pixels, descents = (
            values[..., None].repeat(count, axis=-1) for values in (self.pixels[:2], self.descents)
        )
        return replace(self, pixels=pixels, descents=descents)


class Templates(NamedTuple):
    """The (N, P, 4) descriptors of N edges, each to be compared at P places.

    `per_unit` (N, P) is the inverse of the difference that a new viewpoint may cause.
    """

    values: Array
    per_unit: Array

    @classmethod
    def of(cls, descriptor: Array, edges: Edges) -> "Templates":
        values = edges.read(descriptor)[:, None]
        allowed = 6 + TUNING.appearance_share * np.abs(values[..., :3] - 128.0).sum(axis=2)
        return cls(values, (1 / allowed).astype(np.float32))

    def repeated(self, count: int, chosen: Array | slice = slice(None)) -> "Templates":
        """Returns the templates of the `chosen` edges, for so many places each."""
        return Templates(*(part[chosen].repeat(count, axis=1) for part in self))

    def compare(self, descriptor: Array, u: Array, v: Array) -> tuple[Array, Array]:
        """Returns the (N, P) residuals at these places, and bytes that mark those in the picture.

        A residual is capped at 1, as the picture may not show the edge. Its square is its cost.
        """
        found = cv2.remap(descriptor, u, v, cv2.INTER_LINEAR)
        first, second, third, hidden = cv2.split(cv2.absdiff(found, self.values))
        residuals = cv2.add(cv2.add(first, second), third) * self.per_unit
        return cv2.min(residuals, 1.0), (hidden == 0).view(np.uint8)


class Matcher(NamedTuple):
    """All that is needed to look for the reference's edges in each aligned picture."""

    descriptors: list[Array]
    reference: int
    templates: Templates
    parallax: Parallax


class Matches(NamedTuple):
    """The sweep's result for N edges.

    `planes` has the inverse drops of the P planes, and `costs` is (N, P). `inverse_drops` has each
    edge's best value, and `is_sure` marks those that are good and unambiguous.
    """

    inverse_drops: Array
    is_sure: Array
    costs: Array
    planes: Array
    matcher: Matcher

    @property
    def nearest_plausible(self) -> Array:
        """Each edge's greatest inverse drop at which it matches nearly as well as at its best."""
        is_plausible = (
            self.costs < self.costs.min(axis=1, keepdims=True) + TUNING.plausible_cost_margin
        )
        return np.asarray(self.planes[::-1][is_plausible[:, ::-1].argmax(axis=1)])

    def cost_near(self, inverse_drop: float) -> Array:
        """Returns each edge's lowest cost, from 0 to 1, on the planes around this inverse drop."""
        nearest = int(np.abs(self.planes - inverse_drop).argmin())
        return np.asarray(self.costs[:, max(nearest - 1, 0) : nearest + 2].min(axis=1))


def find_edges(
    picture: Array,
    is_valid: Array,
    is_wanted: Array,
    gradient_noise: float,
    is_expected: Array | None = None,
) -> Edges:
    """Finds the picture's edges. Those where `is_wanted` is set are never thinned out.

    Where `is_expected` is set, there is other evidence of an edge, so a fainter one counts too.
    """
    unit = gradient_noise / 8
    dx, dy = gradients_of(picture)
    whole_x, whole_y = ((part / unit).clip(-(2**14), 2**14).astype(np.int16) for part in (dx, dy))
    low, high = 4 * TUNING.edge_sigmas, 8 * TUNING.edge_sigmas
    ridges = clear = cv2.Canny(whole_x, whole_y, low, high, L2gradient=True) > 0
    if is_expected is not None:
        least = 8 * TUNING.expected_edge_sigmas
        faint = cv2.Canny(whole_x, whole_y, least, least, L2gradient=True) > 0
        ridges = clear | (faint & is_expected)
    inside = cv2.erode(is_valid.view(np.uint8), np.ones((7, 7), np.uint8), borderValue=0)
    rows, columns = nonzero(ridges & (inside > 0))
    order = np.argsort(np.hypot(dx[rows, columns], dy[rows, columns]))
    shape = -(-picture.shape[0] // CELL_PX), -(-picture.shape[1] // CELL_PX)
    # Of several pixels in one cell, the strongest is written last.
    strongest = np.full(shape, -1)
    strongest[rows[order] // CELL_PX, columns[order] // CELL_PX] = order
    if np.count_nonzero(strongest >= 0) > TUNING.max_edges:
        is_odd = np.indices(shape).sum(axis=0) % 2 == 1
        strongest[is_odd & ~is_wanted[::CELL_PX, ::CELL_PX]] = -1
    cells = nonzero(strongest >= 0)
    rows, columns = rows[strongest[cells]], columns[strongest[cells]]
    gradients = np.array([dx[rows, columns], dy[rows, columns]])
    pixels = homogeneous(np.column_stack([columns, rows]))
    return Edges(pixels, gradients, (cells[0], cells[1]), shape, ~clear[rows, columns])


def sweep(
    aligned: AlignedPictures,
    reference: int,
    edges: Edges,
    parallax: Parallax,
    limits: tuple[float, float],
    gradient_noise: float,
) -> Matches:
    """Matches the edges on level planes. `limits` are the least and greatest inverse drop."""
    shifts = parallax.shifts
    steps = np.ptp(limits) * np.abs(shifts).max() + 2
    planes = np.linspace(*limits, int(np.clip(steps, 8, TUNING.max_planes)))
    # The strongest edges must still fit in a byte.
    noise = max(gradient_noise, percentile(edges.strengths, 98) / 150)
    descriptors = [_descriptors(*pair, noise) for pair in zip(*aligned, strict=True)]
    matcher = Matcher(descriptors, reference, Templates.of(descriptors[reference], edges), parallax)
    costs = _costs(matcher, planes)
    # Neighbouring edges mostly lie at one height, so their costs resolve ambiguous matches.
    around = cv2.blur(edges.on_grid(costs), TUNING.aggregation_cells)[edges.cells]
    edge_density = cv2.blur(
        edges.on_grid(np.ones(len(costs), np.float32)), TUNING.aggregation_cells
    )[edges.cells]
    blended = (costs + around / edge_density[:, None]) / 2

    rows, best = np.arange(len(costs)), blended.argmin(axis=1)
    inner = best.clip(1, len(planes) - 2)
    before, least, after = (blended[rows, inner + step] for step in (-1, 0, 1))
    offsets = (before - after) / (2 * np.maximum(before + after - 2 * least, 1e-6))
    inverse_drops = planes[inner] + offsets.clip(-1, 1) * (planes[1] - planes[0])

    is_minimum = np.ones(costs.shape, bool)
    is_minimum[:, 1:] &= blended[:, 1:] <= blended[:, :-1]
    is_minimum[:, :-1] &= blended[:, :-1] <= blended[:, 1:]
    is_other_minimum = is_minimum & (np.abs(np.arange(len(planes)) - best[:, None]) > 2)
    margins = np.where(is_other_minimum, blended, 1).min(axis=1) - least

    is_sure = (
        (inner == best)
        & (costs[rows, best] < TUNING.max_cost)
        & (margins > TUNING.uniqueness_margin)
    )
    return Matches(inverse_drops, is_sure, costs, planes, matcher)


def _costs(matcher: Matcher, planes: Array) -> Array:
    """Returns (N, planes) matching costs from 0 to 1, as a mean over the pictures."""
    # Each edge gets a row, because its places on all planes lie close together in a picture.
    templates = matcher.templates.repeated(len(planes))
    parallax = matcher.parallax.repeated(len(planes))
    total, seen = np.zeros((2, *templates.per_unit.shape), np.float32)
    offsets = parallax.offsets(planes)
    for index, descriptor in enumerate(matcher.descriptors):
        if index != matcher.reference:
            residuals, is_seen = templates.compare(descriptor, *parallax.places(index, offsets))
            cv2.accumulateSquare(residuals, total, is_seen)
            cv2.accumulate(is_seen, seen)
    # A height at which few pictures show the edge is not trusted.
    lacking = np.maximum((len(matcher.descriptors) - 1) / 3 - seen, 0)
    return np.asarray((total + lacking) / (seen + lacking))


def _descriptors(picture: Array, is_valid: Array, noise: float) -> Array:
    """Returns (H, W, 4) bytes: local contrast and gradient in units of noise, and validity."""
    unit = 1 / noise
    around = cv2.blur(picture, (7, 7))
    contrast = cv2.addWeighted(picture, unit / 2, around, -unit / 2, 128, dtype=cv2.CV_8U)
    slopes = (
        cv2.Sobel(picture, -1, *order, scale=unit / 8, delta=128) for order in ((1, 0), (0, 1))
    )
    planes = [contrast, *(cv2.add(slope, 0, dtype=cv2.CV_8U) for slope in slopes)]
    valid = cv2.erode(is_valid * np.uint8(255), np.ones((5, 5), np.uint8), borderValue=0)
    return cv2.merge([*planes, valid])
