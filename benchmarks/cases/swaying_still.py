"""Sets a labelled photo swaying, as a camera on an arm or in a hand would see it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.sensor.davis import luminance
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import WINDOW_US

_LEAST_HZ, _MOST_HZ = 0.6, 1.3
# The third oscillation turns the picture, by this many radians for each of its pixels.
_ROLL_PER_PX = 0.002
# The copied object keeps this far from the other objects and the picture's edge, if it can.
_CLEARANCE_PX = 12


@dataclass(frozen=True)
class Sway:
    """Three oscillations, of x, y and the roll. `speed_px` is the greatest step in a window."""

    speed_px: float
    radians_per_us: Array
    phases: Array

    @classmethod
    def draw(cls, rng: Generator, speed_px: float) -> "Sway":
        rates = 2e-6 * np.pi * rng.uniform(_LEAST_HZ, _MOST_HZ, 3)
        return cls(speed_px, rates, rng.uniform(0, 2 * np.pi, 3))

    def matrix(self, t_us: float, centre: tuple[float, float], zoom: float = 1.0) -> Array:
        """Returns the 3x3 matrix that moves the picture's points to where they are at that time."""
        amplitudes = self.speed_px / np.sqrt(2) / (self.radians_per_us * WINDOW_US)
        x, y, roll = amplitudes * np.sin(self.radians_per_us * t_us + self.phases)
        turned = cv2.getRotationMatrix2D(centre, np.degrees(_ROLL_PER_PX * roll), zoom)
        return np.vstack([turned + np.array([[0, 0, x], [0, 0, y]]), (0, 0, 1)])


@dataclass(frozen=True)
class SwayingStill:
    """A radiance source that sways `rgb`, (H, W, 3) linear light, with its `instances`.

    A copy of the object `mover` lies in a free place, and has the number after the highest. The
    copy may have a sway of its own, and is there only between the times `present_us`.

    The picture grows by the factor `zoom_per_s` each second. `speed_shares` scales the camera's
    speed at `times_us`, and is interpolated between them, so that the camera can brake and rest.
    """

    rgb: Array
    instances: Array
    sway: Sway
    zoom_per_s: float = 1.0
    mover: int = 0
    mover_sway: Sway | None = None
    present_us: tuple[float, float] = (-np.inf, np.inf)
    times_us: tuple[float, ...] = (0.0,)
    speed_shares: tuple[float, ...] = (1.0,)

    @property
    def size(self) -> Size:
        return Size(self.rgb.shape[1], self.rgb.shape[0])

    @property
    def speed_px_per_us(self) -> float:
        own = self.mover_sway.speed_px if self.mover_sway else 0
        zoom = np.log(self.zoom_per_s) * self.size.width / 2e6
        return float((self.sway.speed_px + own) / WINDOW_US + zoom)

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        picture = self.rgb if colour else self._grey
        light = self._warp(picture, self._view(t_us), cv2.INTER_LINEAR, cv2.BORDER_REFLECT)
        if (matrix := self._mover_view(t_us)) is not None:
            cover = self._warp(np.float32(1) * (self.instances == self.mover), matrix)
            light += (self._warp(picture, matrix) - light) * (cover[..., None] if colour else cover)
        return light

    def labels(self, t_us: float) -> Array:
        labels = self.moved(self.instances, t_us)
        if (matrix := self._mover_view(t_us)) is not None:
            is_copy = self._warp(self.instances, matrix, cv2.INTER_NEAREST) == self.mover
            labels[is_copy] = self.instances.max() + 1
        return labels

    def moved(self, layer: Array, t_us: float) -> Array:
        """Moves an image of labels with the camera. The mirrored margin gets zeros."""
        return self._warp(layer, self._view(t_us), cv2.INTER_NEAREST)

    @cached_property
    def _grey(self) -> Array:
        return luminance(self.rgb)

    @cached_property
    def _to_free_place(self) -> Array:
        """The 3x3 matrix that moves the mover to the most central of the freest places."""
        x, y, width, height = cv2.boundingRect((self.instances == self.mover).view(np.uint8))
        is_taken = np.pad(self.instances[1:-1, 1:-1] > 0, 1, constant_values=True)
        taken = cv2.dilate(is_taken.astype(np.float32), np.ones((2 * _CLEARANCE_PX + 1,) * 2))
        shape = np.float32(1) * (self.instances[y : y + height, x : x + width] == self.mover)
        overlaps = cv2.matchTemplate(taken, shape, cv2.TM_CCORR)
        rows, columns = np.indices(overlaps.shape)
        away = np.hypot(rows - rows.mean(), columns - columns.mean())
        top, left = np.unravel_index((overlaps + away).argmin(), overlaps.shape)
        return np.array([[1.0, 0, left - x], [0, 1, top - y], [0, 0, 1]])

    def _view(self, t_us: float) -> Array:
        times_us = np.minimum([0, *self.times_us, t_us], t_us)
        shares = np.interp(times_us, self.times_us, self.speed_shares)
        path_us = float(np.diff(times_us) @ (shares[1:] + shares[:-1]) / 2)
        centre = self.size.width / 2, self.size.height / 2
        return self.sway.matrix(path_us, centre, self.zoom_per_s ** (t_us / 1e6))

    def _mover_view(self, t_us: float) -> Array | None:
        if not (self.mover and self.present_us[0] <= t_us < self.present_us[1]):
            return None
        placed: Array = self._view(t_us) @ self._to_free_place
        if not self.mover_sway:
            return placed
        y, x = np.argwhere(self.instances == self.mover).mean(axis=0)
        return np.asarray(placed @ self.mover_sway.matrix(t_us, (x, y)))

    def _warp(
        self,
        image: Array,
        matrix: Array,
        interpolation: int = cv2.INTER_LINEAR,
        border: int = cv2.BORDER_CONSTANT,
    ) -> Array:
        return cv2.warpAffine(image, matrix[:2], self.size, None, interpolation, border)
