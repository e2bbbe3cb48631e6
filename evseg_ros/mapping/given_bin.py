"""Turns the bin that the user has described into obstacles, so that its walls need not be seen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.scene_map import Obstacles
from evseg_ros.mapping.workspace import Workspace
from evseg_ros.settings import GraspSettings

# The walls are rows of columns this far apart, at these distances beyond the floor's border.
_PITCH_M, _BEYOND_M = 0.004, np.arange(0, 0.05, 0.008)
# The rim may be measured this far inside the floor's border, and this far from its given height.
_RIM_ERROR_M, _RIM_HEIGHT_ERROR_M = 0.004, 0.015


@dataclass(frozen=True)
class GivenBin:
    """A bin whose inner `floor` is the workspace. `top` is the height of its rim in the map."""

    floor: Workspace
    top: float

    @classmethod
    def of(cls, settings: GraspSettings, to_target: Array) -> "GivenBin | None":
        """Returns None if the settings describe no bin."""
        if not settings.bin_height:
            return None
        return cls(Workspace.of(settings, to_target), settings.support_height + settings.bin_height)

    def is_over_floor(self, points: Array) -> Array:
        """Marks the (3, N) points that lie too far inside the bin to be a part of its walls."""
        return self.floor.contains(points, _RIM_ERROR_M)

    def is_on_walls(self, points: Array) -> Array:
        """Marks the (3, N) points that the given walls account for."""
        is_low = points[2] < self.top + _RIM_HEIGHT_ERROR_M
        return np.asarray(is_low & ~self.is_over_floor(points))

    def is_misplaced_rim(self, points: Array) -> Array:
        """Marks the points over the floor that are level with the rim, and so may be a wall's.

        Other edges there belong to objects, even if they have no mask and form a long line.
        """
        is_level = np.abs(points[2] - self.top) < _RIM_HEIGHT_ERROR_M
        return np.asarray(is_level & self.is_over_floor(points))

    @cached_property
    def walls(self) -> Obstacles:
        """Upright walls on the floor's border. They also cover real walls that lean outwards."""
        rows = []
        for beyond_m in _BEYOND_M:
            (left, front), (right, back) = self.floor.low - beyond_m, self.floor.high + beyond_m
            corners = np.array([[left, front], [right, front], [right, back], [left, back]])
            for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
                rows.append(np.linspace(start, end, int(np.abs(end - start).max() / _PITCH_M) + 2))
        tops = self.floor.points_at_height(np.vstack(rows).T, self.top)
        return Obstacles.of(tops, 0.0, 0, known=True)
