"""Defines a grasp as the planners give it, in the map's frame."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.checks import TUNING
from evseg_ros.grasping.collision import Envelope
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.mapping.scene_map import ObjectShape, SceneMap
from evseg_ros.settings import JAWS, SUCTION, GraspSettings

# A slanted cup is watched for new obstacles up to this height above its lip.
_WATCHED_M = 0.06


@dataclass(frozen=True)
class Plan:
    """A planned grasp. `position` is between the fingertips, and `yaw` is the closing direction.

    `width` is the object's width there, and `opening` is the gripper's on its way down. A `quality`
    of zero means that the grasp is not feasible, and `reason` then says why. `covariance` is 6x6,
    as in ROS. Only a plan for a suction cup has a `normal`, which points out of the surface.
    """

    shape: ObjectShape
    position: Array
    yaw: float
    width: float
    opening: float
    quality: float
    reason: str
    covariance: Array
    normal: Array | None = None

    @property
    def tool(self) -> str:
        return JAWS if self.normal is None else SUCTION

    @cached_property
    def pose(self) -> Array:
        """The gripper's 4x4 pose, as in `Grasp`."""
        cos, sin, (x, y, z) = math.cos(self.yaw), math.sin(self.yaw), self.position.tolist()
        pose = np.array([[-sin, cos, 0, x], [cos, sin, 0, y], [0, 0, -1, z], [0, 0, 0, 1]])
        if self.normal is not None:
            across = np.cross(self.normal, pose[:3, 1])
            across /= np.linalg.norm(across)
            pose[:3, :3] = np.column_stack([across, np.cross(across, self.normal), -self.normal])
        return pose

    @cached_property
    def points_to_project(self) -> Array:
        """The (3, 2 + S) points that each window looks up.

        The first two are the open fingers at the height of the object's top, and the others are the
        object's samples.
        """
        outwards = self.opening / 2 * np.array([np.cos(self.yaw), np.sin(self.yaw), 0])
        middle = np.append(self.position[:2], self.shape.top)
        points = np.column_stack([middle - outwards, middle + outwards, self.shape.samples])
        return points.astype(np.float32)

    def envelope(self, size: GraspSettings) -> Envelope:
        """Returns the tool's size. A cup counts as closed fingers that cover its slanted stem."""
        if self.normal is None:
            fingers = size.finger_length, size.finger_width, size.finger_thickness
            return Envelope(self.opening, size.max_opening, *fingers)
        radius = size.cup_diameter / 2 + _WATCHED_M * math.hypot(*self.normal[:2])
        length = min(size.cup_length, _WATCHED_M)
        return Envelope(0, size.cup_holder_diameter, length, 2 * radius, radius)

    def grasp(
        self,
        object_id: int,
        frame: str,
        method: str,
        *,
        score: float,
        age_ns: int = 0,
        reason: str = "",
        fingers_px: Array | None = None,
    ) -> Grasp:
        return Grasp(
            id=object_id,
            frame=frame,
            pose=self.pose,
            top=self.shape.top,
            depth=self.shape.top - self.position.item(2),
            width=self.width,
            opening=self.opening,
            covariance=self.covariance,
            score=score,
            method=method,
            age_ns=age_ns,
            reason=reason,
            prism=self.shape.prism,
            fingers_px=fingers_px,
            tool=self.tool,
        )


def covariance_of(shape: ObjectShape, scene: SceneMap, position: Array) -> Array:
    """Returns a grasp's 6x6 covariance.

    Its position part takes the grasp's x and y as estimates of the object's centroid, and the
    shape's top as an estimate of the object's top. Its rotation part is a constant.
    """
    centre = shape.top_centre
    ray = (centre - scene.views.origin) / (shape.top - scene.views.origin[2])
    along_ray = np.hypot(shape.top_sigma, shape.bulge / 2) * ray * (0.5, 0.5, 1)
    offset = np.append(position[:2] - centre[:2], 0)
    size_m = np.ptp(shape.outline, axis=0).max()
    sideways_m = TUNING.sideways_error_m + size_m * (0.3 if shape.is_cropped else 0.02)
    covariance = np.diag([sideways_m, sideways_m, TUNING.vertical_error_m, 0.02, 0.02, 0.06]) ** 2
    # A rig at its tolerances is off by two standard deviations in every way at once.
    covariance[:3, :3] += 1.5 * scene.rig.covariance(centre)
    covariance[:3, :3] += np.outer(along_ray, along_ray) + np.outer(offset, offset)
    return np.asarray(covariance)
