"""The bin that the user has described. Its walls need not be seen, nor guessed."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.scene_map import Obstacles
from evseg_ros.settings import GraspSettings

# The walls are rows of columns this far apart, at these distances beyond the floor's border.
_PITCH_M, _BEYOND_M = 0.004, np.arange(0, 0.05, 0.008)
# The rim's inner edge may be measured this far inside the floor's border.
_RIM_ERROR_M = 0.004


class GivenBin(NamedTuple):
    """`low` and `high` are the floor's corners in `target_frame`, where the map has `to_target`.

    `top` is the height of the rim in the map.
    """

    low: Array
    high: Array
    top: float
    to_target: Array

    @classmethod
    def of(cls, settings: GraspSettings, to_target: Array) -> "GivenBin | None":
        if not settings.bin_height:
            return None
        low, high = np.array([settings.workspace_min, settings.workspace_max])[:, :2]
        return cls(low, high, settings.support_height + settings.bin_height, to_target)

    def is_over_floor(self, points: Array) -> Array:
        """Marks the (3, N) points that cannot be a part of its walls."""
        places = (self.to_target[:2, :3] @ points).T + self.to_target[:2, 3]
        is_within = (self.low + _RIM_ERROR_M < places) & (places < self.high - _RIM_ERROR_M)
        return np.asarray(is_within.all(axis=1))

    def walls(self) -> Obstacles:
        """They stand upright on the floor's border, which also covers walls that lean outwards."""
        rows = []
        for beyond_m in _BEYOND_M:
            (left, front), (right, back) = self.low - beyond_m, self.high + beyond_m
            corners = np.array([[left, front], [right, front], [right, back], [left, back]])
            for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
                rows.append(np.linspace(start, end, int(np.abs(end - start).max() / _PITCH_M) + 2))
        places = places_at_height(np.vstack(rows).T, self.top, self.to_target)
        return Obstacles.of(places, 0.0, 0, known=True)


def places_at_height(places: Array, height: float, to_target: Array) -> Array:
    """Returns the map's (3, N) points at this height that have these x and y in `target_frame`."""
    turn, origin = to_target[:2, :3], to_target[:2, 3:]
    offsets = places - origin - turn[:, 2:] * height
    level: Array = np.linalg.lstsq(turn[:, :2], offsets, rcond=None)[0]
    return np.insert(level, 2, height, axis=0)
