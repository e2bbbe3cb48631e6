"""Finds every sign of an object in the workspace, so that "empty" is said only without one."""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.situation import Located, Situation
from evseg_ros.mapping.cameras import homogeneous, read_pixels
from evseg_ros.mapping.cells import square
from evseg_ros.mapping.given_bin import places_at_height
from evseg_ros.mapping.measurement import MIN_WALL_M
from evseg_ros.mapping.walls import is_in_long_run
from evseg_ros.settings import GraspSettings

# A mask is in the workspace if this share of it is. The rest of a wall's mask lies outside.
_INSIDE_SHARE = 0.25
# An edge belongs to something if it is this far above the floor, beyond its own uncertainty.
_RAISED_M = 0.004
# So many such edges within a square of this side are more than false matches.
_LEAST_POINTS, _CLUSTER_M = 6, 0.03
# The walls' own edges are measured up to this far inside the workspace.
_WALL_ERROR_M = 0.005
# Without a workspace, only a high edge of this length is taken for a wall.
_SHORTEST_WALL_M = 0.18
_GRID_POINTS, _LEAST_DARK_POINTS = 9, 50
# A blob is looked for after this blur, and this far from any edge. Its curvature must exceed so
# many times the noise, and this share of the picture's value.
_BLOB_PX, _PLAIN_PX, _BLOB_NOISES, _BLOB_SHARE = 2.5, 9, 11, 0.009


class Contents:
    """What a settled map shows of the workspace. Places are (3, N), in the map's frame."""

    def __init__(self, situation: Situation, settings: GraspSettings) -> None:
        assert situation.scene
        self._situation, self._scene = situation, situation.scene
        self._low, self._high = np.array([settings.workspace_min, settings.workspace_max])[:, :2]
        self.is_bin = settings.is_workspace_a_bin
        self._floor = float(self._scene.floor.plane[2]) if self._scene.floor else None

    def holds(self, located: Located) -> bool:
        """Says whether this is an object in the workspace, and not a wall or a thing beyond it."""
        points = self._scene.points[:, self._scene.owners == located.shape.id]
        points = points if points.size else located.shape.samples
        return bool(self._is_inside(points).mean() >= _INSIDE_SHARE)

    def unexplained(self) -> list[Array]:
        """Returns the places of masks without a shape, raised edges without a mask, and blobs."""
        return [*self._unmeasured_masks(), *self._raised_edges(), *self._blobs()]

    def floor_grid(self) -> Array:
        """Returns places that cover the bin's floor, or none if the workspace is no bin."""
        if not self.is_bin or self._floor is None:
            return np.zeros((3, 0))
        x, y = np.meshgrid(*np.linspace(self._low, self._high, _GRID_POINTS).T)
        places = np.array([x.ravel(), y.ravel()])
        return places_at_height(places, self._floor, self._situation.to_target)

    def is_too_dark(self) -> bool:
        """Says whether the picture's noise could hide an object."""
        scene, grid = self._scene, self.floor_grid()
        shades = scene.picture[scene.is_valid]
        if (is_seen := scene.was_seen(grid)).any():
            shades = read_pixels(scene.picture, scene.views.pixels_of(grid[:, is_seen]))
        # A sensor's offset can pass for light, so a dark picture must also show some edges.
        is_blank = scene.black_level > 0 and len(scene.sigmas) < _LEAST_DARK_POINTS
        return is_blank or not shades.size or bool(np.median(shades) <= scene.black_level)

    def _is_inside(self, places: Array, margin_m: float = 0.0) -> Array:
        moved = (self._situation.to_target[:2, :3] @ places).T + self._situation.to_target[:2, 3]
        return np.asarray(((self._low + margin_m < moved) & (moved < self._high - margin_m)).all(1))

    def _unmeasured_masks(self) -> list[Array]:
        scene, checks, masks = self._scene, self._situation.checks, []
        floor = scene.views.origin[2] - 0.6 if self._floor is None else self._floor
        shaped = {0, *(located.shape.id for located in self._situation.objects)}
        for mask_id in set(np.unique(scene.labels).tolist()) - shaped:
            pixels = cv2.findNonZero((scene.labels == mask_id).view(np.uint8)).reshape(-1, 2)
            masks.append(scene.views.at_height(homogeneous(pixels), floor))
        if checks:
            view = checks.view
            for mask_id in checks.new_masks:
                rays = view.pose[:3, :3] @ view.lens.rays[view.labels == mask_id].T
                masks.append(view.pose[:3, 3:] + rays * (floor - view.pose[2, 3]) / rays[2])
        return [
            places[:, is_inside].mean(axis=1)
            for places in masks
            if (is_inside := self._is_inside(places)).sum() > _INSIDE_SHARE * len(is_inside)
        ]

    def _blobs(self) -> list[Array]:
        """A thing of the floor's own shade may show only as a faint spot on a plain floor."""
        scene, grid = self._scene, self.floor_grid()
        if not grid.size:
            return []
        corners = cv2.convexHull(scene.views.pixels_of(grid).T.astype(np.int32))
        floor = cv2.fillConvexPoly(np.zeros(scene.is_valid.shape, np.uint8), corners, 1)
        # Near the walls, and near the corners of shadows and prints, a blob means nothing.
        columns, rows = np.rint(scene.views.pixels_of(scene.points)).astype(int)
        floor[rows.clip(0, len(floor) - 1), columns.clip(0, floor.shape[1] - 1)] = 0
        is_plain = cv2.erode(floor & scene.is_valid, square(_PLAIN_PX), borderValue=0) > 0
        if not is_plain.any():
            return []
        smooth = cv2.GaussianBlur(scene.picture, (0, 0), _BLOB_PX)
        xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
        # This is the Hessian's lesser eigenvalue, which is large at a spot but not along an edge.
        curvature = np.abs(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
        noise = np.median(np.abs(xy[is_plain]))
        is_marked = curvature > np.maximum(_BLOB_NOISES * noise, _BLOB_SHARE * smooth)
        middles = cv2.connectedComponentsWithStats((is_marked & is_plain).view(np.uint8))[3][1:]
        return list(scene.views.at_height(homogeneous(middles), grid[2, 0]).T)

    def _raised_edges(self) -> list[Array]:
        scene = self._scene
        if not scene.floor:
            return [scene.points.mean(axis=1)] if scene.points.size else []
        rises = scene.points[2] - scene.floor.height_at(scene.points)
        held = [o.shape.id for o in self._situation.objects if self.holds(o)]
        is_odd = (rises > _RAISED_M + 2 * scene.sigmas) & ~np.isin(scene.owners, held)
        is_odd &= self._is_inside(scene.points, _WALL_ERROR_M)
        points, rises = scene.points[:, is_odd], rises[is_odd]
        if not self.is_bin:
            is_wall = rises > MIN_WALL_M
            is_wall[is_wall] = is_in_long_run(points[:2, is_wall], _SHORTEST_WALL_M)
            points = points[:, ~is_wall]
        places = []
        while points.size:
            is_near = (np.abs(points[:2] - points[:2, :1]) < _CLUSTER_M).all(axis=0)
            if np.count_nonzero(is_near) >= _LEAST_POINTS:
                places.append(points[:, is_near].mean(axis=1))
                points = points[:, ~is_near]
            else:
                points = points[:, 1:]
        return places
