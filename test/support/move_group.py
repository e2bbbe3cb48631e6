"""Stands in for MoveIt's `move_group` and a gripper's controller, on real DDS."""

import threading
import time

import rclpy
from control_msgs.action import GripperCommand
from moveit_msgs.action import ExecuteTrajectory, MoveGroup
from moveit_msgs.msg import MoveItErrorCodes, RobotTrajectory
from moveit_msgs.srv import GetCartesianPath
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.duration import Duration
from rclpy.executors import MultiThreadedExecutor
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectoryPoint

GRIPPER = "/gripper_controller/gripper_cmd"
CLOSED_RAD = 0.79


class MoveGroupStandIn:
    """`calls` has each request, by kind. The attributes that `reset` sets choose the replies."""

    def __init__(self):
        self.reset()
        self._node = node = rclpy.create_node("move_group")
        group = ReentrantCallbackGroup()
        self._servers = [
            ActionServer(
                node,
                kind,
                name,
                execute,
                callback_group=group,
                goal_callback=lambda _: (
                    GoalResponse.REJECT if self.rejects else GoalResponse.ACCEPT
                ),
                cancel_callback=lambda _: CancelResponse.ACCEPT,
            )
            for kind, name, execute in (
                (MoveGroup, "move_action", self._plan),
                (ExecuteTrajectory, "execute_trajectory", self._execute),
                (GripperCommand, GRIPPER, self._grip),
            )
        ]
        node.create_service(GetCartesianPath, "compute_cartesian_path", self._follow)
        node.create_subscription(
            String, "trajectory_execution_event", lambda m: self.events.append(m.data), 1
        )
        self._executor, self._is_closed = MultiThreadedExecutor(3), False
        self._executor.add_node(node)
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()

    def reset(self):
        self.calls, self.events = [], []
        self.plan_code = self.path_code = self.execution_code = MoveItErrorCodes.SUCCESS
        self.fraction, self.stalls_at = 1.0, CLOSED_RAD
        self.rejects = self.hangs = self.is_gripper_broken = False

    @property
    def kinds(self):
        return [kind for kind, _ in self.calls]

    def close(self):
        self._is_closed = True
        self._thread.join()
        self._executor.shutdown()
        self._node.destroy_node()

    def _spin(self):
        while not self._is_closed:
            self._executor.spin_once(0.05)

    def _plan(self, handle):
        self.calls.append(("plan", handle.request))
        return _end(handle, MoveGroup.Result(planned_trajectory=_trajectory()), self.plan_code)

    def _follow(self, request, response):
        self.calls.append(("path", request))
        response.solution, response.fraction = _trajectory(), self.fraction
        response.error_code.val = self.path_code
        return response

    def _execute(self, handle):
        self.calls.append(("execute", handle.request))
        while self.hangs and not self._is_closed:
            if handle.is_cancel_requested:
                self.events.append("cancelled")
                handle.canceled()
                return ExecuteTrajectory.Result()
            time.sleep(0.01)
        return _end(handle, ExecuteTrajectory.Result(), self.execution_code)

    def _grip(self, handle):
        self.calls.append(("grip", handle.request))
        wanted = handle.request.command.position
        stalled = wanted > self.stalls_at
        (handle.abort if stalled or self.is_gripper_broken else handle.succeed)()
        return GripperCommand.Result(position=min(wanted, self.stalls_at), stalled=stalled)


def _trajectory():
    """It takes a tenth of a second."""
    trajectory = RobotTrajectory()
    trajectory.joint_trajectory.points = [
        JointTrajectoryPoint(
            positions=[seconds],
            velocities=[1.0],
            accelerations=[1.0],
            time_from_start=Duration(seconds=seconds).to_msg(),
        )
        for seconds in (0.0, 0.1)
    ]
    return trajectory


def _end(handle, result, code):
    result.error_code.val = code
    (handle.succeed if code == MoveItErrorCodes.SUCCESS else handle.abort)()
    return result
