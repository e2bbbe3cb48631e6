"""Gives each mask a shape in 3D, from its outline and the heights that were measured on it."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cameras import homogeneous
from evseg_ros.mapping.cells import Cells, square
from evseg_ros.mapping.measurement import Measurement
from evseg_ros.mapping.motion import EdgeMotion, SceneMotion
from evseg_ros.mapping.quick import median, percentile
from evseg_ros.mapping.scene_map import ObjectShape
from evseg_ros.mapping.stereo import CELL_PX
from evseg_ros.mapping.table import Table


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # An object needs this many measured edges to get a shape.
    min_points: int = 6
    # A mask's outline may miss its object's edge by this much.
    outline_error_px: int = 2
    # A plain area belongs to an object if the object's mask covers this share of it.
    min_cover_share: float = 0.3
    # An outline follows an edge where it lies this near to it.
    on_outline_px: float = 4
    # An edge this near to two masks may belong to either.
    shared_edge_px: int = 6
    # Within this distance, an object's surface is taken to rise by no more than this slope.
    neighbourhood_m: float = 0.03
    max_slope: float = 0.15


TUNING = Tuning()
# Anything lower than this is a print or a sheet.
FLAT_M = 0.006
# Each shape has this many sample points, spread over its mask.
_SAMPLES = 40


class Silhouette(NamedTuple):
    """A mask's `outline`, convex `hull` and evenly spread `samples`, each as (3, M) pixels."""

    outline: Array
    hull: Array
    samples: Array
    area_px: int
    is_cropped: bool


def completed_labels(measurement: Measurement, cells: Cells) -> Array:
    """Extends masks that stop in the middle of a plain area, as no object ends without an edge."""
    numbers, areas = cells.regions
    is_open = np.zeros(len(areas), bool)
    is_open[numbers[cells.is_border]] = is_open[0] = True
    owners = np.zeros(len(areas), cells.labels.dtype)
    for object_id in np.unique(cells.labels[cells.labels > 0]):
        covered = np.bincount(numbers[cells.labels == object_id], minlength=len(areas))
        owners[(covered >= TUNING.min_cover_share * areas) & (covered > 1) & ~is_open] = object_id
    height, width = measurement.labels.shape
    added = owners[numbers].repeat(CELL_PX, axis=0).repeat(CELL_PX, axis=1)[:height, :width]
    return np.asarray(
        np.where(measurement.labels, measurement.labels, added) * measurement.is_valid
    )


def owners_of(measurement: Measurement, labels: Array) -> Array:
    """Returns the id of the mask that each edge lies on or beside, or 0."""
    on, beside = map(
        measurement.edges.read, (labels, cv2.dilate(labels, square(TUNING.outline_error_px)))
    )
    return np.asarray(np.where(on, on, beside))


def between_masks(measurement: Measurement, labels: Array) -> Array:
    """Marks the edges that lie on or beside two masks."""
    kernel = square(TUNING.shared_edge_px)
    lowest = cv2.erode(np.where(labels, labels, labels.max()), kernel)
    return np.asarray(measurement.edges.read(cv2.dilate(labels, kernel) > lowest))


def silhouettes(labels: Array, is_valid: Array) -> dict[int, Silhouette]:
    is_inner = cv2.erode(is_valid.view(np.uint8), square(2), borderValue=0)
    found = {}
    for object_id in (np.flatnonzero(np.bincount(labels[::2, ::2].ravel())[1:]) + 1).tolist():
        mask = (labels == object_id).view(np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        longest = max(map(len, contours))
        # Specks far from the object would swell its hull.
        outline = np.vstack([contour[:, 0] for contour in contours if len(contour) > longest / 3])
        inside = cv2.findNonZero(mask).reshape(-1, 2)
        spread = inside[np.linspace(0, len(inside) - 1, _SAMPLES).astype(int)]
        is_cropped = not is_inner[outline[:, 1], outline[:, 0]].all()
        hull = cv2.convexHull(outline)[:, 0]
        found[object_id] = Silhouette(
            homogeneous(outline), homogeneous(hull), homogeneous(spread), len(inside), is_cropped
        )
    return found


@dataclass(frozen=True)
class ShapeEstimator:
    """Estimates the shapes of one measurement's objects.

    `owners` is the result of `owners_of`, and `is_shared` is that of `between_masks`.
    """

    measurement: Measurement
    floor: Table
    owners: Array
    scores: dict[int, float]
    is_shared: Array

    def measured(
        self, object_id: int, silhouette: Silhouette, motion: EdgeMotion
    ) -> ObjectShape | None:
        """Returns the object's shape from stereo, or None if too few of its edges were measured."""
        measurement, views = self.measurement, self.measurement.views
        is_own = (self.owners == object_id) & measurement.is_measured
        if np.count_nonzero(is_own) < TUNING.min_points:
            return None
        edge_pixels, is_own = (
            measurement.edges.pixels[:, is_own],
            self._without_neighbours_edges(is_own),
        )
        points, sigmas = measurement.points[:, is_own], measurement.sigmas[is_own]
        floors = self.floor.height_at(points)
        order = np.argsort(points[2] - 2.5 * sigmas)
        highest = order[-max(3, len(order) // 6) :]
        top = _weighted_median(points[2, highest], sigmas[highest] ** -2)
        bottom = min(top, max(points[2, order[len(order) // 12]], floors.mean()))
        # An upright object lies within its silhouette both at its top and at its bottom.
        at_top, at_bottom = (_hull(views.at_height(silhouette.hull, z)) for z in (top, bottom))
        _, core = cv2.intersectConvexConvex(at_top, at_bottom)
        raised = points[:2, points[2] - floors > FLAT_M + sigmas]
        known = raised if core is None else np.hstack([raised, core.reshape(-1, 2).T / 1000])
        outline = _hull(known) if known.shape[1] > 2 else at_top

        own_pixels = measurement.edges.pixels[:, is_own]
        # Between its measured edges, a round object may rise by as much as they are far away.
        plain_px = _distances(silhouette.samples, own_pixels).max()
        _, sides, _ = cv2.minAreaRect(outline)
        boxiness = cv2.contourArea(outline) / (sides[0] * sides[1] + 1e-6)
        roundness = np.interp(boxiness, (0.82, 0.95), (1, 0.3))
        pixel_m = self._pixel_m(silhouette, top)
        on_outline = points[
            2, _distances(own_pixels, silhouette.outline[:, ::3]) < TUNING.on_outline_px
        ]
        # On the side towards the camera the outline follows the foot, so only its higher part
        # counts.
        shoulder = min(top, percentile(on_outline, 70)) if len(on_outline) else top
        return ObjectShape(
            object_id,
            self.scores.get(object_id, 1.0),
            outline.astype(float) / 1000,
            float(bottom),
            shoulder,
            top,
            float(np.hypot(median(sigmas[highest]), points[2, highest].std()) / 1.5),
            float(max(roundness * plain_px * pixel_m, (points[2] - sigmas)[order[-2]] - top)),
            views.at_height(silhouette.samples, (2 * top + bottom) / 3),
            silhouette.area_px * pixel_m**2,
            float(
                np.mean(_distances(silhouette.outline[:, ::3], edge_pixels) < TUNING.on_outline_px)
            ),
            silhouette.is_cropped,
            motion.velocity(is_own).motion,
            points,
        )

    def assumed(self, object_id: int, silhouette: Silhouette, heights: list[float]) -> ObjectShape:
        """Returns a shape that covers every object with this silhouette and a height in range.

        `heights` has the least and the greatest height above the floor.
        """
        views, floor = self.measurement.views, self.floor.plane[2]
        least, greatest = floor + np.array(heights)
        top = (least + greatest) / 2
        extremes = [views.at_height(silhouette.hull, z) for z in ((floor + least) / 2, greatest)]
        return ObjectShape(
            object_id,
            self.scores.get(object_id, 1.0),
            _hull(np.hstack(extremes)).astype(float) / 1000,
            floor,
            least,
            least,
            0.0,
            greatest - least,
            views.at_height(silhouette.samples, top),
            silhouette.area_px * self._pixel_m(silhouette, top) ** 2,
            1.0,
            silhouette.is_cropped,
            SceneMotion.STILL,
        )

    def _without_neighbours_edges(self, is_own: Array) -> Array:
        """Drops the edges on a neighbour's border that lie above the object's own edges near them.

        The edge between two objects has the height of the upper one.
        """
        inner, shared = (
            np.flatnonzero(is_own & is_in_group)
            for is_in_group in (~self.is_shared, self.is_shared)
        )
        if len(inner) < TUNING.min_points or not len(shared):
            return is_own
        points, sigmas = self.measurement.points, self.measurement.sigmas
        gaps_m = np.hypot(*(points[:2, shared, None] - points[:2, None, inner]))
        highest = (
            points[2, inner] + TUNING.max_slope * gaps_m - 1e3 * (gaps_m > TUNING.neighbourhood_m)
        ).max(axis=1)
        highest = np.where(highest > -100, highest, points[2, inner].max())
        is_kept = is_own.copy()
        is_kept[shared[points[2, shared] - sigmas[shared] > highest]] = False
        return is_kept

    def _pixel_m(self, silhouette: Silhouette, height: float) -> float:
        inverse_depths = self.measurement.views.inverse_depths(silhouette.samples, height)
        return float(1 / (inverse_depths.mean() * self.measurement.cameras.matrix[0, 0]))


def _weighted_median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    totals = weights[order].cumsum()
    return float(values[order][totals.searchsorted(totals[-1] / 2)])


def _hull(points: Array) -> Array:
    """Returns (M, 2) corners in millimetres, which suit OpenCV's tolerances better than metres."""
    return cv2.convexHull(np.ascontiguousarray(1000 * points[:2].T, np.float32))[:, 0]


def _distances(pixels: Array, others: Array) -> Array:
    """Returns the distance from each of the pixels to the nearest of the others."""
    (u, v), (other_u, other_v) = pixels[:2].astype(np.float32), others[:2].astype(np.float32)
    squares = (u[:, None] - other_u) ** 2 + (v[:, None] - other_v) ** 2
    return np.asarray(np.sqrt(squares.min(axis=1)))
