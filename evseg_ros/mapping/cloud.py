"""Defines the map as users get it, which holds the measured points and the table."""

from dataclasses import dataclass, replace

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.scene_map import ObjectShape, SceneMap

# A point belongs to an object if it lies this close to the object's shape.
_MARGIN_M = 0.008


@dataclass(frozen=True)
class PointMap:
    """A cloud of (N, 3) `points` in metres. `sigmas` has the standard deviations of their heights.

    `table` has four corners of the surface that the objects stand on, or is None if unknown.
    """

    points: Array
    sigmas: Array
    table: Array | None

    @classmethod
    def empty(cls) -> "PointMap":
        return cls(np.zeros((0, 3)), np.zeros(0), None)

    @classmethod
    def of(cls, scene: SceneMap) -> "PointMap":
        if scene.refusal or not scene.floor:
            return cls.empty()
        height, width = scene.is_valid.shape
        pixels = np.array([[0, width, width, 0], [0, 0, height, height], [1, 1, 1, 1]])
        # A corner that looks towards the horizon is drawn no further than 3 m away.
        inverse_depths = scene.views.inverse_depths(pixels, scene.floor.plane[2]).clip(1 / 3)
        table = scene.views.points(pixels, inverse_depths)
        table[2] = scene.floor.height_at(table)
        rig_variance = scene.rig.covariance(table.mean(axis=1))[2, 2]
        return cls(scene.points.T, np.sqrt(scene.sigmas**2 + rig_variance), table.T)

    def without(self, shape: ObjectShape) -> "PointMap":
        is_gone = self.points[:, 2] > shape.bottom - _MARGIN_M
        is_gone[is_gone] = [shape.covers(point, _MARGIN_M) for point in self.points[is_gone]]
        return self.where(~is_gone)

    def where(self, is_kept: Array) -> "PointMap":
        return replace(self, points=self.points[is_kept], sigmas=self.sigmas[is_kept])

    def moved(self, pose: Array) -> "PointMap":
        """Converts the map to another frame, in which its present frame has this pose."""
        points = self.points @ pose[:3, :3].T + pose[:3, 3]
        table = None if self.table is None else self.table @ pose[:3, :3].T + pose[:3, 3]
        return PointMap(points, self.sigmas, table)
