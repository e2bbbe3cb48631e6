"""Finds the table among the measured edges, and corrects the rig's errors by it.

A table is level, so its measured slope shows how the camera is turned. If the user gives its
height, that also shows the map's scale.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.measurement import SHADOW_PX, Measurement
from evseg_ros.mapping.quick import median, percentile


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # The table is first looked for in a histogram of heights, whose bins are this wide.
    histogram_bin_m: float = 0.004
    # A higher peak is preferred to the fullest one if it has this share of that one's points.
    higher_peak_share: float = 0.4
    # The robust fit of the plane takes one step at each of these scales.
    fit_scales_m: tuple[float, ...] = (0.015, 0.008, 0.004, 0.003)
    # A table needs this many points. A level that spreads less than this, as a standard deviation,
    # may be part of an object.
    min_points: int = 30
    min_spread_m: float = 0.03
    # Neighbouring edges share their errors, so the fit's variance is multiplied by this factor.
    variance_inflation: float = 8.0
    # A table is taken to be level to this angle, and a given height to be right to this distance.
    level_sigma_rad: float = np.radians(0.15)
    given_height_sigma_m: float = 0.001
    # A slope or height that is off by more standard deviations than this does not correct the rig.
    gate_sigmas: float = 3.5
    # A point this near to the table lies on it, or on a thin covering.
    covering_m: float = 0.01
    # A guessed floor lies no lower than this percentile of the heights at the objects.
    floor_percentile: float = 6


TUNING = Tuning()


class Table(NamedTuple):
    """A nearly level plane.

    `plane` has its slopes along x and y and its height at `centre`, and `covariance` is theirs.
    """

    centre: Array
    plane: Array
    covariance: Array

    @classmethod
    def level(cls, height: float, sigma_m: float = 0.0) -> "Table":
        return cls(np.zeros(2), np.array([0, 0, height]), np.diag([0, 0, sigma_m**2]))

    def height_at(self, places: Array) -> Array:
        """Returns the plane's heights at (2, N) places or under (3, N) points."""
        return np.asarray(self.plane[:2] @ (places[:2] - self.centre[:, None]) + self.plane[2])

    def sigma_at(self, place: Array) -> float:
        gradient = np.append(place[:2] - self.centre, 1)
        return float(np.sqrt(gradient @ self.covariance @ gradient))


def find_table(measurement: Measurement) -> Table | None:
    """Fits the highest well-filled level that lies under the objects.

    Levels below that are the room's floor, or reflections in the table.
    """
    is_measured, is_masked = measurement.is_measured, measurement.is_near_mask(SHADOW_PX)
    points, sigmas = measurement.points, measurement.sigmas
    is_candidate = is_measured & ~is_masked
    on_objects = points[2, is_measured & (measurement.edges.read(measurement.labels) > 0)]
    if len(on_objects):
        is_candidate &= points[2] < percentile(on_objects, 30) + 0.02
    points, sigmas = points[:, is_candidate], sigmas[is_candidate]
    if len(sigmas) < TUNING.min_points:
        return None
    lowest = points[2].min()
    counts = np.bincount(((points[2] - lowest) / TUNING.histogram_bin_m).astype(int)).astype(
        np.float32
    )
    counts = cv2.GaussianBlur(counts[None], (7, 1), 1.2, borderType=cv2.BORDER_CONSTANT)[0]
    is_peak = counts == cv2.dilate(counts[None], np.ones((1, 9), np.uint8))[0]
    peak = np.flatnonzero(is_peak & (counts >= TUNING.higher_peak_share * counts.max()))[-1]

    centre = points[:2].mean(axis=1)
    design = np.vstack([points[:2] - centre[:, None], np.ones(len(sigmas))])
    plane = np.array([0, 0, lowest + (peak + 0.5) * TUNING.histogram_bin_m])
    for scale_m in TUNING.fit_scales_m:
        squared_residuals = (points[2] - plane @ design) ** 2 / (scale_m**2 + sigmas**2)
        weights = 1 / (1 + squared_residuals / 2) ** 2 / (sigmas**2 + 0.001**2)
        # The weak prior keeps a table level along directions in which its points do not spread.
        information = design * weights @ design.T / TUNING.variance_inflation + np.diag(
            [400, 400, 0]
        )
        covariance = np.linalg.inv(information)
        plane = covariance @ (design * weights @ points[2]) / TUNING.variance_inflation
    inliers = points[:2, squared_residuals < 4]
    if (
        inliers.shape[1] < TUNING.min_points
        or np.linalg.eigvalsh(np.cov(inliers))[0] < TUNING.min_spread_m**2
    ):
        return None
    if len(on_objects) and plane[2] > median(on_objects) + 0.01:
        return None
    return Table(centre, plane, covariance)


def correct_by_table(
    measurement: Measurement, table: Table, field: Array, given_height: float | None
) -> tuple[Measurement, Table]:
    """Corrects the rig's errors and all heights by the table's slope and its given height.

    `field` is the result of `displacement_field`. A slope or a height that the rig's tolerances
    cannot explain is left as it is.
    """
    evidence = measurement.evidence
    errors, covariance, _ = evidence.still
    middle = np.array([*table.centre, table.plane[2], 1])
    jacobian = np.vstack([field[2, :2], middle @ field[2]])
    residuals = np.array([0, 0, given_height or 0.0]) - table.plane
    noise = (
        table.covariance
        + np.diag([TUNING.level_sigma_rad, TUNING.level_sigma_rad, TUNING.given_height_sigma_m])
        ** 2
    )
    innovation_covariance = jacobian @ covariance @ jacobian.T + noise
    is_used = residuals**2 < TUNING.gate_sigmas**2 * np.diag(innovation_covariance)
    is_used[:2] = is_used[:2].all()
    is_used[2] &= given_height is not None
    if not is_used.any():
        return measurement, table
    rows = jacobian[is_used]
    evidence = evidence.with_measurement(
        rows, residuals[is_used] + rows @ errors, noise[is_used][:, is_used]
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
    return np.asarray(points[:, np.abs(points[2] - table.height_at(points)) < TUNING.covering_m])


def guess_floor(measurement: Measurement) -> float | None:
    """Returns a height that the table cannot lie above, for use when no table is in sight.

    A few false matches, a reflection or a far edge must not pull that height down, so a share of
    the points at the objects has to lie that low too.
    """
    heights, sigmas, is_measured = measurement.heights, measurement.sigmas, measurement.is_measured
    lowest = lowest_level(heights[is_measured], sigmas[is_measured])
    at_objects = (heights + sigmas)[is_measured & measurement.is_near_mask(SHADOW_PX)]
    if lowest is None or not len(at_objects):
        return lowest
    return max(lowest, percentile(at_objects, TUNING.floor_percentile))


def lowest_level(heights: Array, sigmas: Array, min_points: int = 5) -> float | None:
    """Returns the lowest height that several points agree on, or None if there are too few."""
    order = np.argsort(heights + sigmas)
    ranked = (heights + sigmas)[order]
    min_points = max(min_points, len(ranked) // 40)
    if len(ranked) < min_points:
        return None
    spans = ranked[min_points - 1 :] - ranked[: len(ranked) - min_points + 1]
    first = int(np.argmax(spans <= max(0.005, spans.min())))
    return median(ranked[first : np.searchsorted(ranked, ranked[first] + 0.008)])
