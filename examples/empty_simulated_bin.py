"""Empties the bin of `ros2 launch evseg_ros grasp_seg.launch.py source:=sim`."""

import sys

import rclpy

from evseg_ros.client.cell import CellArm
from evseg_ros.client.perceiver import RosPerceiver
from evseg_ros.errors import EvsegError
from evseg_ros.picking.answers import State
from evseg_ros.picking.interfaces import MotionError
from evseg_ros.picking.loop import empty_bin


def main() -> int:
    rclpy.init()
    try:
        perceiver, arm = RosPerceiver(), CellArm()
        answer = empty_bin(perceiver, arm.station())
        state = arm.state()
    except (EvsegError, MotionError) as error:
        sys.exit(f"stopped: {error}")
    finally:
        rclpy.try_shutdown()
    print(f"{answer.state.value}: {answer.reason}")
    print(f"objects left: {state['objects_left']}, table or wall hits: {state['fixture_hits']}")
    return int(answer.state is not State.EMPTY)


if __name__ == "__main__":
    sys.exit(main())
