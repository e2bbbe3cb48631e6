"""Defines a grasp as users get it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.poses import quaternion_of
from evseg_ros.settings import JAWS


@dataclass(frozen=True)
class Grasp:
    """A grasp in `frame`, in metres.

    `pose` is 4x4 and lies between the fingertips. Its z is the approach, and its y is the closing
    direction. `covariance` is 6x6, as in ROS. `top` is the z of the object's top, which lies
    `depth` above the fingertips. `width` is the object's width, and `opening` is the gripper's on
    the way in.

    A `score` of zero means that the grasp must not be carried out, and `reason` then says why.
    `age_ns` is zero if this window showed the object there. `prism` is (2, M, 3), and has the
    object's convex outline at its bottom and at its top. `fingers_px` has the pixels of the two
    open fingers, or is None if the object is out of view.

    If the `tool` is suction, `pose` is the middle of the cup's lip, and `opening` is its diameter.
    """

    id: int
    frame: str
    pose: Array
    top: float
    depth: float
    width: float
    opening: float
    covariance: Array
    score: float
    method: str
    age_ns: int
    reason: str
    prism: Array
    fingers_px: Array | None
    tool: str = JAWS

    def moved(self, pose: Array, frame: str) -> "Grasp":
        """Converts the grasp to `frame`. `pose` is the pose of its own level frame in that one."""
        rotation = np.kron(np.eye(2), pose[:3, :3])
        return replace(
            self,
            frame=frame,
            pose=pose @ self.pose,
            top=float(pose[2] @ (*self.pose[:2, 3], self.top, 1)),
            covariance=rotation @ self.covariance @ rotation.T,
            prism=self.prism @ pose[:3, :3].T + pose[:3, 3],
        )

    @cached_property
    def orientation(self) -> tuple[float, ...]:
        """The pose's quaternion, as x, y, z, w."""
        return quaternion_of(self.pose)
