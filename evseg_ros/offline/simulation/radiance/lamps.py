"""Footage under a lamp that is switched."""

from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.sensor.davis import RadianceSource
from evseg_ros.sensor.data import Size


@dataclass(frozen=True)
class SwitchedLamp:
    """From `at_us`, the light fades from one gain to the other over `fade_us`."""

    footage: RadianceSource
    at_us: float
    fade_us: float
    gains: tuple[float, float]

    @property
    def size(self) -> Size:
        return self.footage.size

    @property
    def speed_px_per_us(self) -> float:
        return self.footage.speed_px_per_us

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        log_gain = np.interp(t_us, (self.at_us, self.at_us + self.fade_us), np.log(self.gains))
        return np.asarray(self.footage.light(t_us, colour=colour) * np.float32(np.exp(log_gain)))
