"""Empties a bin with MoveIt 2 and parallel jaws. Enter your robot's names and poses first."""

import sys

import numpy as np
import rclpy
from rclpy.signals import SignalHandlerOptions

from evseg_ros.arrays import Array
from evseg_ros.client.gripper import ActionGripper
from evseg_ros.client.moveit import MoveItArm
from evseg_ros.client.perceiver import RosPerceiver
from evseg_ros.errors import EvsegError
from evseg_ros.picking.answers import State
from evseg_ros.picking.interfaces import MotionError
from evseg_ros.picking.loop import Station, empty_bin


def looking_down(x: float, y: float, z: float) -> Array:
    """Returns the 4x4 pose at this position, in metres, whose z axis points straight down."""
    return np.array([[1, 0, 0, x], [0, -1, 0, y], [0, 0, -1, z], [0, 0, 0, 1.0]])


def main() -> int:
    # ROS must outlive Ctrl-C, so that the move can still be stopped.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        perceiver = RosPerceiver()
        arm = MoveItArm("manipulator", {"jaws": "tool0"}, perceiver.frame, "event_camera")
        # This gripper's joint is at 0.79 when closed, and at 0 when the jaws are 85 mm apart.
        jaws = ActionGripper("/gripper_controller/gripper_cmd", {0: 0.79, 0.085: 0}, max_effort=40)
        overview, drop = looking_down(0.5, 0, 0.55), looking_down(0.3, 0.45, 0.4)
        answer = empty_bin(perceiver, Station(arm, {"jaws": jaws}, overview, drop))
    except (EvsegError, MotionError) as error:
        sys.exit(f"stopped: {error}")
    finally:
        rclpy.shutdown()
    print(f"{answer.state.value}: {answer.reason}")
    return int(answer.state is not State.EMPTY)


if __name__ == "__main__":
    sys.exit(main())
