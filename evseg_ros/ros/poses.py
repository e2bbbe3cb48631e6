"""Converts between 4x4 poses and `geometry_msgs/Pose`."""

import math

from geometry_msgs.msg import Point, Pose, Quaternion

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.poses import matrix_of, quaternion_of


def pose_message(matrix: Array) -> Pose:
    position = dict(zip("xyz", map(float, matrix[:3, 3]), strict=True))
    orientation = dict(zip("xyzw", quaternion_of(matrix), strict=True))
    return Pose(position=Point(**position), orientation=Quaternion(**orientation))


def pose_matrix(message: Pose) -> Array:
    position = [getattr(message.position, axis) for axis in "xyz"]
    orientation = [getattr(message.orientation, axis) for axis in "xyzw"]
    if not all(map(math.isfinite, position + orientation)):
        raise EvsegError("a pose has a number that is not finite")
    if abs(math.hypot(*orientation) - 1) > 0.01:
        raise EvsegError("an orientation is not a unit quaternion")
    return matrix_of(position, orientation)
