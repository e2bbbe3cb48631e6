"""Dims or brightens a radiance source, as a lamp does when it is switched."""

from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.sensor.davis import RadianceSource
from evseg_ros.sensor.data import Size


@dataclass(frozen=True)
class SwitchedLamp:
    """A radiance source whose gain fades from one value to another, over `fade_us` from `at_us`."""

    source: RadianceSource
    at_us: float
    fade_us: float
    gains: tuple[float, float]

    @property
    def size(self) -> Size:
        return self.source.size

    @property
    def speed_px_per_us(self) -> float:
        return self.source.speed_px_per_us

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        log_gain = np.interp(t_us, (self.at_us, self.at_us + self.fade_us), np.log(self.gains))
        return np.asarray(self.source.light(t_us, colour=colour) * np.float32(np.exp(log_gain)))
