"""Finds every sign of an object in the workspace, which may be called empty only without one."""

from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.situation import LocatedObject, Situation
from evseg_ros.mapping.cameras import USUAL_DISTANCE_M, homogeneous, read_pixels
from evseg_ros.mapping.cells import square
from evseg_ros.mapping.measurement import MIN_WALL_M
from evseg_ros.mapping.walls import is_in_long_run
from evseg_ros.mapping.workspace import Workspace
from evseg_ros.settings import GraspSettings


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated bins."""

    # A mask is in the workspace if this share of it is. Most of a wall's mask lies outside.
    inside_share: float = 0.25
    # An edge belongs to something if it is this far above the floor, beyond its own uncertainty.
    raised_m: float = 0.004
    # This many raised edges, within this distance of one along x and y, are not false matches.
    min_cluster_points: int = 6
    cluster_m: float = 0.03
    # The walls' own edges are measured up to this far inside the workspace.
    wall_error_m: float = 0.005
    # If the workspace is not a bin, only a high edge of this length is taken for a wall.
    shortest_wall_m: float = 0.18
    # A dark picture counts as blank if it has fewer measured edges than this.
    min_dark_points: int = 50
    # A bin is too dark if this percentile of its floor is, as an object may lie in a wall's shadow.
    shadow_percentile: float = 10
    # A blob is looked for after this blur, and this far from any edge.
    blob_blur_px: float = 2.5
    blob_edge_distance_px: int = 9
    # Its curvature must exceed this many times the noise, and this share of the picture's value.
    blob_noise_factor: float = 11
    blob_contrast_share: float = 0.009


TUNING = Tuning()
# The floor is sampled at this many points along each side.
_GRID_POINTS = 9


class Contents:
    """What a settled map shows of the workspace. All places are in the map's frame."""

    def __init__(self, situation: Situation, settings: GraspSettings) -> None:
        assert situation.scene
        self._situation, self._scene = situation, situation.scene
        self._workspace = Workspace.of(settings, situation.to_target)
        self.is_bin = settings.is_workspace_a_bin
        self._floor = float(self._scene.floor.plane[2]) if self._scene.floor else None

    def holds(self, located: LocatedObject) -> bool:
        """Says whether this is an object in the workspace, and not a wall or a thing beyond it."""
        points = self._scene.points[:, self._scene.owners == located.shape.id]
        points = points if points.size else located.shape.samples
        return bool(self._workspace.contains(points).mean() >= TUNING.inside_share)

    def unexplained(self) -> list[Array]:
        """Returns the places of masks without a shape, raised edges without a mask, and blobs."""
        return [*self._unmeasured_masks(), *self._raised_edges(), *self._blobs()]

    def floor_grid(self) -> Array:
        """Returns (3, N) points that cover the bin's floor, or none if the workspace is no bin."""
        if not self.is_bin or self._floor is None:
            return np.zeros((3, 0))
        x, y = np.meshgrid(*np.linspace(self._workspace.low, self._workspace.high, _GRID_POINTS).T)
        places = np.array([x.ravel(), y.ravel()])
        return self._workspace.points_at_height(places, self._floor)

    def is_too_dark(self) -> bool:
        """Says whether the picture's noise could hide an object, if only in a shadow."""
        scene, grid = self._scene, self.floor_grid()
        shades, percentile = scene.picture[scene.is_valid], 50.0
        if (is_seen := scene.was_seen(grid)).any():
            shades = read_pixels(scene.picture, scene.views.pixels_of(grid[:, is_seen]))
            percentile = TUNING.shadow_percentile
        # A sensor's offset can pass for light, so a dark picture must also show some edges.
        is_blank = scene.black_level > 0 and len(scene.sigmas) < TUNING.min_dark_points
        return (
            is_blank
            or not shades.size
            or bool(np.percentile(shades, percentile) <= scene.black_level)
        )

    def _unmeasured_masks(self) -> list[Array]:
        scene, checks, masks = self._scene, self._situation.checks, []
        floor = scene.views.origin[2] - USUAL_DISTANCE_M if self._floor is None else self._floor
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
            if (is_inside := self._workspace.contains(places)).sum()
            > TUNING.inside_share * len(is_inside)
        ]

    def _blobs(self) -> list[Array]:
        """Finds faint spots on a plain floor, which may be all that a thing of its colour shows."""
        scene, grid = self._scene, self.floor_grid()
        if not grid.size:
            return []
        corners = cv2.convexHull(scene.views.pixels_of(grid).T.astype(np.int32))
        floor = cv2.fillConvexPoly(np.zeros(scene.is_valid.shape, np.uint8), corners, 1)
        # Near the walls, and near the corners of shadows and prints, a blob means nothing.
        columns, rows = np.rint(scene.views.pixels_of(scene.points)).astype(int)
        floor[rows.clip(0, len(floor) - 1), columns.clip(0, floor.shape[1] - 1)] = 0
        is_plain = (
            cv2.erode(floor & scene.is_valid, square(TUNING.blob_edge_distance_px), borderValue=0)
            > 0
        )
        if not is_plain.any():
            return []
        smooth = cv2.GaussianBlur(scene.picture, (0, 0), TUNING.blob_blur_px)
        xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
        # This is the Hessian's lesser eigenvalue, which is large at a spot but not along an edge.
        curvature = np.abs(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
        noise = np.median(np.abs(xy[is_plain]))
        is_marked = curvature > np.maximum(
            TUNING.blob_noise_factor * noise, TUNING.blob_contrast_share * smooth
        )
        middles = cv2.connectedComponentsWithStats((is_marked & is_plain).view(np.uint8))[3][1:]
        return list(scene.views.at_height(homogeneous(middles), grid[2, 0]).T)

    def _raised_edges(self) -> list[Array]:
        scene = self._scene
        if not scene.floor:
            return [scene.points.mean(axis=1)] if scene.points.size else []
        rises = scene.points[2] - scene.floor.height_at(scene.points)
        object_ids = [
            located.shape.id for located in self._situation.objects if self.holds(located)
        ]
        is_unexplained = (rises > TUNING.raised_m + 2 * scene.sigmas) & ~np.isin(
            scene.owners, object_ids
        )
        is_unexplained &= self._workspace.contains(scene.points, TUNING.wall_error_m)
        points, rises = scene.points[:, is_unexplained], rises[is_unexplained]
        if not self.is_bin:
            is_wall = rises > MIN_WALL_M
            is_wall[is_wall] = is_in_long_run(points[:2, is_wall], TUNING.shortest_wall_m)
            points = points[:, ~is_wall]
        places = []
        while points.size:
            is_near = (np.abs(points[:2] - points[:2, :1]) < TUNING.cluster_m).all(axis=0)
            if np.count_nonzero(is_near) >= TUNING.min_cluster_points:
                places.append(points[:, is_near].mean(axis=1))
                points = points[:, ~is_near]
            else:
                points = points[:, 1:]
        return places
