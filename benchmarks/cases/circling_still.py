"""Slides a photo round a circle, so that it stays in view for a clip of any length."""

from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.radiance.stills import pixel_grid, warp
from evseg_ros.offline.simulation.sensor.davis import luminance
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import WINDOW_US


@dataclass(frozen=True)
class CirclingStill:
    """A radiance source that slides `rgb`, (H, W, 3) linear light, round a circle."""

    rgb: Array
    speed_px: float
    radius_px: float
    phase: float = 0.0

    @property
    def size(self) -> Size:
        return Size(self.rgb.shape[1], self.rgb.shape[0])

    @property
    def speed_px_per_us(self) -> float:
        return self.speed_px / WINDOW_US

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        return warp(self.rgb if colour else luminance(self.rgb), self._sources(t_us))

    def labels(self, labels: Array, t_us: float) -> Array:
        """Returns the labels, moved as the picture is. The mirrored margin is background."""
        return cv2.remap(labels, self._sources(t_us), None, cv2.INTER_NEAREST)

    def _sources(self, t_us: float) -> Array:
        angle = self.phase + self.speed_px_per_us * t_us / self.radius_px
        offset = self.radius_px * np.array([np.cos(angle), np.sin(angle)])
        return cv2.transform(pixel_grid(self.size), np.column_stack([np.eye(2), offset]))
