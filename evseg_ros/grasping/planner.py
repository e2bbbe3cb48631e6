"""Chooses each object's grasp: of those that clear the map, the one that holds best."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.candidates import Candidates, sample_candidates
from evseg_ros.grasping.checks import TUNING, CheckedGrasps
from evseg_ros.grasping.collision import Margins
from evseg_ros.mapping.scene_map import ObjectShape, SceneMap
from evseg_ros.settings import GraspSettings

_MOST_CANDIDATES = 40
# The last map's grasp keeps its place unless another is better by this factor.
_LOYALTY = 1.2
# Two grasps are the same if they differ by less than this angle and this distance.
_SAME_RAD, _SAME_M = 0.1, 0.005
# The rig's errors have no sign, so half a turn of directions covers them all.
_ANGLES = np.linspace(0, np.pi, 13)
_SIDEWAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), np.zeros(len(_ANGLES))])
_UP = np.array([0, 0, 1.0])


@dataclass(frozen=True)
class Plan:
    """`position` is between the fingertips, and `yaw` is the closing direction, in the map's frame.

    `width` is the object's there, and `opening` the gripper's on its way down. A `quality` of zero
    means that it cannot be done, for this `reason`. `covariance` is 6x6, as in ROS.
    """

    shape: ObjectShape
    position: Array
    yaw: float
    width: float
    opening: float
    quality: float
    reason: str
    covariance: Array

    @cached_property
    def pose(self) -> Array:
        """The gripper's 4x4 pose, as in `Grasp`."""
        cos, sin, (x, y, z) = math.cos(self.yaw), math.sin(self.yaw), self.position.tolist()
        return np.array([[-sin, cos, 0, x], [cos, sin, 0, y], [0, 0, -1, z], [0, 0, 0, 1]])

    @cached_property
    def points_to_project(self) -> Array:
        """(3, 2 + S): the open fingers at the height of the object's top, and then its samples."""
        outwards = self.opening / 2 * np.array([np.cos(self.yaw), np.sin(self.yaw), 0])
        middle = np.append(self.position[:2], self.shape.top)
        points = np.column_stack([middle - outwards, middle + outwards, self.shape.samples])
        return points.astype(np.float32)


def plan_grasps(scene: SceneMap, gripper: GraspSettings, earlier: list[Plan]) -> list[Plan]:
    """`earlier` has the previous map's plans, which keep the new ones steady."""
    plans = []
    for shape in scene.objects:
        last = next((plan for plan in earlier if shape.covers(plan.position)), None)
        plans.append(_plan_grasp(shape, scene, gripper, last))
    return plans


def _plan_grasp(
    shape: ObjectShape, scene: SceneMap, gripper: GraspSettings, last: Plan | None
) -> Plan:
    bounds = scene.rig.bound(np.append(shape.centroid, shape.top), _SIDEWAYS)
    candidates = _best_candidates(shape, gripper, float(bounds.mean()) / 2, last)
    yaws = np.angle(candidates.closings)
    across, along = (np.interp((yaws + turn) % np.pi, _ANGLES, bounds) for turn in (0, np.pi / 2))
    vertical = float(scene.rig.bound(np.append(shape.centroid, shape.bottom), _UP))
    checked = CheckedGrasps(shape, scene, gripper, candidates, Margins(across, along, vertical))

    # If none can be done, the one that came closest gives the reason.
    ranks = checked.qualities + 1e-6 * checked.progress + 1e-8 * candidates.holds
    if last and last.quality:
        is_same = np.abs(np.sin(yaws - last.yaw)) < _SAME_RAD
        is_same &= np.abs(candidates.middles - complex(*last.position[:2])) < _SAME_M
        ranks = ranks * np.where(is_same, _LOYALTY, 1)
    row, best = divmod(int(ranks.argmax()), len(yaws))
    middle, about = candidates.middles[best], last.yaw if last else 0.0
    # Half a turn gives the same grasp, so take the one that turns the wrist least.
    yaw = about + (yaws[best] - about + np.pi / 2) % np.pi - np.pi / 2
    reason = scene.refusal or checked.reason(row, best)
    height = checked.lowest if reason else checked.tips[row, best]
    position = np.array([middle.real, middle.imag, height])
    return Plan(
        shape,
        position,
        float(yaw),
        float(candidates.widths[best]),
        float(checked.openings[row, best]),
        0.0 if reason else float(checked.qualities[row, best]),
        reason,
        _covariance(shape, scene, position),
    )


def _best_candidates(
    shape: ObjectShape, gripper: GraspSettings, slack_m: float, last: Plan | None
) -> Candidates:
    """Keeps those that hold best and are narrowest, as the collision check takes time for each."""
    yaws = [last.yaw] if last else []
    sampled = sample_candidates(shape.outline, shape.centroid, gripper.finger_width, slack_m, yaws)
    merits = sampled.holds / np.sqrt(sampled.widths.clip(1e-3))
    merits *= np.where(sampled.widths < gripper.max_opening, 1, 1e-3)
    return sampled.where(np.argsort(-merits, kind="stable")[:_MOST_CANDIDATES])


def _covariance(shape: ObjectShape, scene: SceneMap, position: Array) -> Array:
    """Of the object's centroid and top, as estimated by the grasp's x and y and the shape's top."""
    centre = np.append(shape.centroid, shape.top)
    ray = (centre - scene.views.origin) / (shape.top - scene.views.origin[2])
    along_ray = np.hypot(shape.top_sigma, shape.bulge / 2) * ray * (0.5, 0.5, 1)
    offset = np.append(position[:2] - centre[:2], 0)
    size_m = np.ptp(shape.outline, axis=0).max()
    sideways_m = TUNING.sideways_error + size_m * (0.3 if shape.is_cropped else 0.02)
    covariance = np.diag([sideways_m, sideways_m, TUNING.vertical_error, 0.02, 0.02, 0.06]) ** 2
    # A rig at its tolerances is off by two standard deviations in every way at once.
    covariance[:3, :3] += 1.5 * scene.rig.covariance(centre)
    covariance[:3, :3] += np.outer(along_ray, along_ray) + np.outer(offset, offset)
    return np.asarray(covariance)
