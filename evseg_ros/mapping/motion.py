"""Tells whether the scene stood still while it was scanned.

During a steady, straight move, a thing that slides along looks just like a still thing at another
height. Only a bend in the camera's path or a change of its speed tells them apart.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.measurement import Measurement


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # A thing counts as still once this speed is ruled out in every direction.
    slowest_belt_m_s: float = 0.01
    # Still things seem to move at up to this speed, as their appearance depends on the viewpoint.
    apparent_speed_m_s: float = 0.005
    # An outline seems to move faster still, where it changes from the top's edge to the foot's.
    apparent_edge_speed_m_s: float = 0.009
    # A belt's speed is ruled out at this many standard deviations, and rest at one more.
    sigmas: float = 2.5
    # The prior of a velocity has this standard deviation.
    free_speed_m_s: float = 0.05
    # Edges along one outline share their errors. Their variance is multiplied by at least this
    # factor, and they count as at most this many independent edges.
    variance_inflation: float = 3.0
    max_independent_edges: int = 60


TUNING = Tuning()
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
# These are the velocities of the slowest belt in each direction.
_BELTS = TUNING.slowest_belt_m_s * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class SceneMotion(Enum):
    STILL = auto()
    MOVING = auto()
    UNKNOWN = auto()


class Velocity(NamedTuple):
    """A velocity along x and y in m/s, and its covariance.

    A speed below `apparent_m_s` is no sign of motion, however precisely it was measured.
    """

    mean: Array
    covariance: Array
    apparent_m_s: float = TUNING.apparent_speed_m_s

    @property
    def speed_m_s(self) -> float:
        return float(np.hypot(*self.mean))

    @property
    def sigmas_from_rest(self) -> float:
        return self._sigmas_from(np.zeros((1, 2)))

    @property
    def motion(self) -> SceneMotion:
        if self.speed_m_s > self.apparent_m_s and self.sigmas_from_rest > TUNING.sigmas + 1:
            return SceneMotion.MOVING
        is_slow = self.speed_m_s < TUNING.apparent_speed_m_s
        is_still = is_slow and self._sigmas_from(_BELTS) > TUNING.sigmas
        return SceneMotion.STILL if is_still else SceneMotion.UNKNOWN

    def _sigmas_from(self, velocities: Array) -> float:
        """Returns the Mahalanobis distance to the nearest of these (N, 2) velocities."""
        residuals = velocities - self.mean
        squares = (residuals @ np.linalg.inv(self.covariance) * residuals).sum(axis=1)
        return float(np.sqrt(squares.min()))


class EdgeMotion:
    """Measures the velocity of any group of edges, from what their heights leave unexplained."""

    def __init__(self, measurement: Measurement) -> None:
        refined, views = measurement.refined, measurement.views
        assert refined
        pixels = measurement.edges.pixels
        to_pixels = np.linalg.inv(views.rays)[:, :2, None]
        flows = to_pixels[:2] - pixels[:2, None] * to_pixels[2]
        flows *= views.inverse_depths(pixels, measurement.heights)
        # This is how fast each edge moves across itself, in pixels for each m/s along x and y.
        self._flows = (measurement.edges.normals[:, None] * flows).sum(axis=0)
        times_s = refined.unexplained(
            measurement.cameras.times_s[:, None] + 0 * refined.sensitivities
        )
        self._information = (refined.weights * times_s**2).sum(axis=0) + 1e-9
        drifts = (refined.weights * times_s * refined.residuals_px).sum(axis=0)
        self._speeds_px_s = drifts / self._information

    def velocity(self, is_member: Array) -> Velocity:
        flows, speeds = self._flows[:, is_member], self._speeds_px_s[is_member]
        weights = information = self._information[is_member]
        inflation = max(TUNING.variance_inflation, len(speeds) / TUNING.max_independent_edges)
        for _ in range(3):
            normal = flows * weights @ flows.T / inflation
            covariance = np.linalg.inv(normal + np.eye(2) / TUNING.free_speed_m_s**2)
            mean = covariance @ (flows * weights @ speeds) / inflation
            weights = information / (1 + (speeds - mean @ flows) ** 2 * information / 3)
        return Velocity(mean, covariance, TUNING.apparent_edge_speed_m_s)
