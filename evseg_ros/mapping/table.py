"""Finds the table among the measured edges, and corrects the rig's errors by it.

A table is level, so its measured slope shows how the camera is turned. If the user gives its
height, that also shows the map's scale.
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.measurement import SHADE_PX, Measurement
from evseg_ros.mapping.quick import median, percentile

_BIN_M, _THIN_M = 0.004, 0.01
_MIN_POINTS = 30
# A level that spreads less than this, as a standard deviation, may be part of an object.
_MIN_SPREAD_M = 0.03
# A higher level is preferred to the fullest one if it has this share of its points.
_RIVAL_SHARE = 0.4
_FIT_SCALES_M = (0.015, 0.008, 0.004, 0.003)
# Real tables are level to about this slope, and their heights are measured to about this much.
_LEVEL_SIGMA, _GIVEN_SIGMA_M = np.radians(0.15), 0.001
# Neighbouring edges share their errors, so they count for fewer than they are.
_VARIANCE_INFLATION = 8.0
_GATE_SIGMAS = 3.5
_LOW_PERCENT = 6


class Table(NamedTuple):
    """A plane. `plane` has its two slopes and its height at `centre`, with their `covariance`."""

    centre: Array
    plane: Array
    covariance: Array

    @classmethod
    def level(cls, height: float, sigma_m: float = 0.0) -> "Table":
        return cls(np.zeros(2), np.array([0, 0, height]), np.diag([0, 0, sigma_m**2]))

    def height_at(self, places: Array) -> Array:
        """`places` is (2 or 3, N)."""
        return np.asarray(self.plane[:2] @ (places[:2] - self.centre[:, None]) + self.plane[2])

    def sigma_at(self, place: Array) -> float:
        lever = np.append(place[:2] - self.centre, 1)
        return float(np.sqrt(lever @ self.covariance @ lever))


def find_table(measurement: Measurement) -> Table | None:
    """Fits the highest well-filled level that lies under the objects.

    Levels below that are the room's floor, or reflections in the table.
    """
    is_measured, is_masked = measurement.is_measured, measurement.is_near_mask(SHADE_PX)
    points, sigmas = measurement.points, measurement.sigmas
    is_candidate = is_measured & ~is_masked
    on_objects = points[2, is_measured & (measurement.edges.read(measurement.labels) > 0)]
    if len(on_objects):
        is_candidate &= points[2] < percentile(on_objects, 30) + 0.02
    points, sigmas = points[:, is_candidate], sigmas[is_candidate]
    if len(sigmas) < _MIN_POINTS:
        return None
    lowest = points[2].min()
    counts = np.bincount(((points[2] - lowest) / _BIN_M).astype(int)).astype(np.float32)
    counts = cv2.GaussianBlur(counts[None], (7, 1), 1.2, borderType=cv2.BORDER_CONSTANT)[0]
    is_peak = counts == cv2.dilate(counts[None], np.ones((1, 9), np.uint8))[0]
    peak = np.flatnonzero(is_peak & (counts >= _RIVAL_SHARE * counts.max()))[-1]

    centre = points[:2].mean(axis=1)
    design = np.vstack([points[:2] - centre[:, None], np.ones(len(sigmas))])
    plane = np.array([0, 0, lowest + (peak + 0.5) * _BIN_M])
    for scale_m in _FIT_SCALES_M:
        misses = (points[2] - plane @ design) ** 2 / (scale_m**2 + sigmas**2)
        weights = 1 / (1 + misses / 2) ** 2 / (sigmas**2 + 0.001**2)
        # The weak prior keeps a table level along directions in which its points do not spread.
        information = design * weights @ design.T / _VARIANCE_INFLATION + np.diag([400, 400, 0])
        covariance = np.linalg.inv(information)
        plane = covariance @ (design * weights @ points[2]) / _VARIANCE_INFLATION
    inliers = points[:2, misses < 4]
    if inliers.shape[1] < _MIN_POINTS or np.linalg.eigvalsh(np.cov(inliers))[0] < _MIN_SPREAD_M**2:
        return None
    if len(on_objects) and plane[2] > median(on_objects) + 0.01:
        return None
    return Table(centre, plane, covariance)


def correct_by_table(
    measurement: Measurement, table: Table, field: Array, given_height: float | None
) -> tuple[Measurement, Table]:
    """`field` is the `displacement_field`. What the tolerances cannot explain is left as it is."""
    evidence = measurement.evidence
    errors, covariance, _ = evidence.still
    middle = np.array([*table.centre, table.plane[2], 1])
    jacobian = np.vstack([field[2, :2], middle @ field[2]])
    misses = np.array([0, 0, given_height or 0.0]) - table.plane
    noise = table.covariance + np.diag([_LEVEL_SIGMA, _LEVEL_SIGMA, _GIVEN_SIGMA_M]) ** 2
    spread = jacobian @ covariance @ jacobian.T + noise
    is_used = misses**2 < _GATE_SIGMAS**2 * np.diag(spread)
    is_used[:2] = is_used[:2].all()
    is_used[2] &= given_height is not None
    if not is_used.any():
        return measurement, table
    rows = jacobian[is_used]
    evidence = evidence.with_measurement(
        rows, misses[is_used] + rows @ errors, noise[is_used][:, is_used]
    )
    change = evidence.still[0] - errors
    rise = field[2] @ change
    heights = measurement.heights + rise[:3] @ measurement.points + rise[3]
    faint = measurement.faint_points.copy()
    faint[2:] += rise[:3] @ faint[:3] + rise[3]
    corrected = replace(measurement, evidence=evidence, heights=heights, faint_points=faint)
    return corrected, table._replace(plane=table.plane + jacobian @ change)


def ground_points(measurement: Measurement, table: Table) -> Array:
    """Returns the (3, N) points that lie on the table, or on something thin that covers it."""
    points = measurement.points[:, measurement.is_measured & ~measurement.is_masked]
    return np.asarray(points[:, np.abs(points[2] - table.height_at(points)) < _THIN_M])


def guess_floor(measurement: Measurement) -> float | None:
    """With no table in sight, returns a height that the table cannot lie above.

    A few false matches, a reflection or a far edge must not pull it down, so a share of the points
    at the objects has to lie that low too.
    """
    heights, sigmas, is_measured = measurement.heights, measurement.sigmas, measurement.is_measured
    lowest = lowest_level(heights[is_measured], sigmas[is_measured])
    at_objects = (heights + sigmas)[is_measured & measurement.is_near_mask(SHADE_PX)]
    if lowest is None or not len(at_objects):
        return lowest
    return max(lowest, percentile(at_objects, _LOW_PERCENT))


def lowest_level(heights: Array, sigmas: Array, least: int = 5) -> float | None:
    """The lowest height that several points agree on. The table cannot lie above it."""
    order = np.argsort(heights + sigmas)
    ranked = (heights + sigmas)[order]
    least = max(least, len(ranked) // 40)
    if len(ranked) < least:
        return None
    spans = ranked[least - 1 :] - ranked[: len(ranked) - least + 1]
    first = int(np.argmax(spans <= max(0.005, spans.min())))
    return median(ranked[first : np.searchsorted(ranked, ranked[first] + 0.008)])
