"""Covers part of a radiance source with something close to the lens, as a gripper does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.sensor.davis import RadianceSource
from evseg_ros.sensor.data import Size


@dataclass(frozen=True)
class OccludedSource:
    """A radiance source behind a ribbed plate that comes in from the left.

    At `times_us`, the plate's edge is at `edges_px`.
    """

    source: RadianceSource
    times_us: tuple[float, ...]
    edges_px: tuple[float, ...]

    @property
    def size(self) -> Size:
        return self.source.size

    @cached_property
    def speed_px_per_us(self) -> float:
        own = np.abs(np.diff(self.edges_px) / np.diff(self.times_us)).max()
        return max(float(own), self.source.speed_px_per_us)

    def edge_px(self, t_us: float) -> int:
        return round(float(np.interp(t_us, self.times_us, self.edges_px)))

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        light, edge = self.source.light(t_us, colour=colour).copy(), self.edge_px(t_us)
        plate = 0.12 + 0.03 * np.sin((edge - np.arange(edge)) / 9)
        light[:, :edge] = plate[:, None] if colour else plate
        return light
