"""Fits an upright prism to an object's silhouettes.

A mask's centroid is no fixed point of an object. But a side that faces away from the camera always
ends at the top's edge, and one that faces it at the foot's. For a ball, both are its middle.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.views import DIRECTIONS, Silhouette, middle_of

USUAL_HEIGHT_M, USUAL_HEIGHT_SIGMA_M = 0.04, 0.035

# Of a silhouette. Its errors are mostly shared with the next one, and so count as larger.
_OUTLIER_SLOPE = 0.008
_SLOPE_SIGMA = 0.01
_MIN_DROP_M = 0.03
_APART = np.array([1.0, -1.0])


@dataclass(frozen=True)
class Prism:
    """`reach` is how far it goes in each of `DIRECTIONS`. Where not `is_known`, that is a least."""

    reach: Array
    is_known: Array
    high: float
    low: float

    @cached_property
    def centre(self) -> Array:
        return middle_of(self.reach)

    @property
    def width(self) -> float:
        """Where it is narrowest."""
        return float(self.reach.reshape(2, -1).sum(axis=0).min())

    def slopes(self, cameras: Array) -> Array:
        """Of its silhouettes from (..., 3) places."""
        return slopes_of(self.reach, self.high, self.low, cameras)


def slopes_of(reach: Array, high: Array | float, low: Array | float, cameras: Array) -> Array:
    """For one prism from several places, or several from one."""
    beyond = reach - cameras[..., :2] @ DIRECTIONS
    drops = cameras[..., 2:] - np.where(beyond > 0, high, low)
    return np.asarray(beyond / np.maximum(drops, _MIN_DROP_M))


class Sightlines:
    """Several silhouettes of one object."""

    def __init__(self, silhouettes: Sequence[Silhouette]) -> None:
        self.cameras = np.array([each.camera for each in silhouettes])
        self._slopes = np.array([each.slopes for each in silhouettes])
        self._is_seen = np.array([each.is_seen for each in silhouettes])
        self._weights = self._is_seen + 1e-6
        # Where each touching plane meets z = 0.
        self._feet = self.cameras[:, :2] @ DIRECTIONS + self._slopes * self.cameras[:, 2:]
        # The mean ray's x and y for each metre down. Moving along it shows nothing new.
        self.ray = middle_of(self._slopes.mean(axis=0))
        self.sideways = self.cameras[:, :2] + self.ray * self.cameras[:, 2:]

    @property
    def baseline_m(self) -> float:
        places = self.sideways @ (1, 1j)
        return float(np.abs(places[:, None] - places).max())

    def at_heights(self, high: float, low: float) -> Prism:
        reaches = self._feet - self._slopes * np.where(self._slopes > 0, high, low)
        is_known = np.asarray(self._is_seen.any(axis=0))
        mean = (self._weights * reaches).sum(axis=0) / self._weights.sum(axis=0)
        return Prism(np.where(is_known, mean, reaches.max(axis=0)), is_known, high, low)

    @cached_property
    def rough_drop_m(self) -> float:
        """From the cameras down to where the lines meet. Infinite if they do not."""
        # Regressing on the noisy slopes themselves would pull every height towards the camera.
        moves = self._centred(self.sideways @ DIRECTIONS)
        parallax = np.vdot(moves, self._slopes)
        height = np.vdot(moves, self._feet) / parallax if parallax < 0 else -np.inf
        return float(self.cameras[:, 2].mean() - height)

    def fit(self) -> Prism | None:
        """For lines that meet. None unless they do so below the camera."""
        high = low = self.cameras[:, 2].mean() - self.rough_drop_m
        prior = np.outer(_APART, _APART) / USUAL_HEIGHT_SIGMA_M**2
        for _ in range(2):
            drop_m = self.cameras[:, 2].min() - high
            if drop_m < _MIN_DROP_M:
                return None
            expected = self.at_heights(high, low).slopes(self.cameras)
            misses = (self._slopes - expected) / _OUTLIER_SLOPE
            self._weights = self._is_seen / (1 + misses**2) + 1e-6
            sides = np.array([expected > 0, expected <= 0])
            guides = self._centred(sides * expected).reshape(2, -1) / (_SLOPE_SIGMA * drop_m) ** 2
            system = guides @ (sides * self._slopes).reshape(2, -1).T + prior + 1e-6 * np.eye(2)
            known = guides @ self._feet.ravel() + prior[0] * USUAL_HEIGHT_M
            high, low = np.linalg.solve(system, known).tolist()
        if high < low:
            high = low = (high + low) / 2
        return self.at_heights(high, low) if self.cameras[:, 2].min() - high > _MIN_DROP_M else None

    def misses(self, prism: Prism) -> Array:
        """For each silhouette, its root mean square difference in slope from the prism's."""
        squares = (self._slopes - prism.slopes(self.cameras)) ** 2 * self._is_seen
        return np.asarray(np.sqrt(squares.sum(axis=1) / np.maximum(self._is_seen.sum(axis=1), 1)))

    def _centred(self, values: Array) -> Array:
        """Weighted, about each direction's mean."""
        weights = self._weights
        means = (weights * values).sum(axis=-2, keepdims=True) / weights.sum(axis=0)
        return np.asarray(weights * (values - means))
