"""Tells whether the scene stood still while it was scanned.

During a steady, straight move, a thing that slides along looks just like a still thing at another
height. Only a bend in the camera's path or a change of its speed tells them apart.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.measurement import Measurement

# Stillness is shown once this speed is ruled out.
SLOWEST_BELT_M_S = 0.01
# Still things are measured to move at up to this speed, as their look changes with the viewpoint.
_APPARENT_M_S = 0.005
# An outline seems to move faster still, where it changes from the top's edge to the foot's.
_APPARENT_EDGES_M_S = 0.009
_SIGMAS = 2.5
_FREE_SPEED_M_S = 0.05
# Edges along one outline share their errors, so they count for fewer than they are.
_VARIANCE_INFLATION, _MOST_INDEPENDENT = 3.0, 60
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_BELTS_AND_REST = SLOWEST_BELT_M_S * np.array(
    [*zip(np.cos(_ANGLES), np.sin(_ANGLES), strict=True), (0, 0)]
)


class SceneMotion(Enum):
    STILL = auto()
    MOVING = auto()
    UNKNOWN = auto()


class Velocity(NamedTuple):
    """A velocity along x and y in m/s, and its covariance.

    A speed below `apparent_m_s` is no sign of motion, however sure it is.
    """

    mean: Array
    covariance: Array
    apparent_m_s: float = _APPARENT_M_S

    @property
    def speed_m_s(self) -> float:
        return float(np.hypot(*self.mean))

    @property
    def motion(self) -> SceneMotion:
        misses = _BELTS_AND_REST - self.mean
        *to_belts, to_rest = np.sqrt((misses @ np.linalg.inv(self.covariance) * misses).sum(axis=1))
        if self.speed_m_s > self.apparent_m_s and to_rest > _SIGMAS + 1:
            return SceneMotion.MOVING
        is_slow = self.speed_m_s < _APPARENT_M_S and min(to_belts) > _SIGMAS
        return SceneMotion.STILL if is_slow else SceneMotion.UNKNOWN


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
        times_s = refined.unexplained(measurement.cameras.times_s[:, None] + 0 * refined.levers)
        self._information = (refined.weights * times_s**2).sum(axis=0) + 1e-9
        drifts = (refined.weights * times_s * refined.residuals_px).sum(axis=0)
        self._speeds_px_s = drifts / self._information

    def velocity(self, is_member: Array) -> Velocity:
        flows, speeds = self._flows[:, is_member], self._speeds_px_s[is_member]
        weights = information = self._information[is_member]
        inflation = max(_VARIANCE_INFLATION, len(speeds) / _MOST_INDEPENDENT)
        for _ in range(3):
            normal = flows * weights @ flows.T / inflation
            covariance = np.linalg.inv(normal + np.eye(2) / _FREE_SPEED_M_S**2)
            mean = covariance @ (flows * weights @ speeds) / inflation
            weights = information / (1 + (speeds - mean @ flows) ** 2 * information / 3)
        return Velocity(mean, covariance, _APPARENT_EDGES_M_S)
