"""Relates the map's points to the workspace, which the user gives in `target_frame`."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.settings import GraspSettings


class Workspace(NamedTuple):
    """The workspace seen from above, as a rectangle from `low` to `high` in `target_frame`.

    `to_target` is the 4x4 pose of the map's frame in `target_frame`, and `heights` has the least
    and the greatest z in that frame.
    """

    low: Array
    high: Array
    to_target: Array
    heights: tuple[float, float] = -np.inf, np.inf

    @classmethod
    def of(cls, settings: GraspSettings, to_target: Array) -> "Workspace":
        low, high = np.array([settings.workspace_min, settings.workspace_max])[:, :2]
        return cls(low, high, to_target, (settings.workspace_min[2], settings.workspace_max[2]))

    def contains(self, points: Array, margin_m: float = 0.0) -> Array:
        """Marks the map's (3, N) points that lie over `margin_m` inside the rectangle."""
        places = (self.to_target[:2, :3] @ points).T + self.to_target[:2, 3]
        is_within = (self.low + margin_m < places) & (places < self.high - margin_m)
        return np.asarray(is_within.all(axis=1))

    def encloses(self, point: Array) -> bool:
        """Says whether one point of the map lies in the rectangle and between the `heights`."""
        # Every window asks this of every grasp, and Python's numbers are quicker for one point.
        x, y, z = (self.to_target[:3, :3] @ point + self.to_target[:3, 3]).tolist()
        (left, front), (right, back) = self.low.tolist(), self.high.tolist()
        return bool(
            left < x < right and front < y < back and self.heights[0] <= z <= self.heights[1]
        )

    def points_at_height(self, places: Array, height: float) -> Array:
        """Returns the map's (3, N) points at this height, for (2, N) places in `target_frame`."""
        rotation, origin = self.to_target[:2, :3], self.to_target[:2, 3:]
        offsets = places - origin - rotation[:, 2:] * height
        level: Array = np.linalg.lstsq(rotation[:, :2], offsets, rcond=None)[0]
        return np.insert(level, 2, height, axis=0)
