"""Moves an arm through MoveIt 2's `move_group`, with only interfaces that Humble has too."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose
from moveit_msgs.action import ExecuteTrajectory, MoveGroup
from moveit_msgs.msg import (
    Constraints,
    MoveItErrorCodes,
    OrientationConstraint,
    PositionConstraint,
    RobotTrajectory,
)
from moveit_msgs.srv import GetCartesianPath
from rclpy.duration import Duration
from shape_msgs.msg import SolidPrimitive
from std_msgs.msg import Header, String

from evseg_ros.arrays import Array
from evseg_ros.client.actions import Action
from evseg_ros.client.connection import Connection
from evseg_ros.client.fixed_links import fixed_pose
from evseg_ros.errors import EvsegError
from evseg_ros.picking.interfaces import MotionError
from evseg_ros.ros.poses import pose_message

# These error codes mean that one goal is out of reach. Any other failure would recur for every
# goal.
_UNREACHABLE_CODES = {
    "FAILURE",
    "PLANNING_FAILED",
    "INVALID_MOTION_PLAN",
    "TIMED_OUT",
    "GOAL_IN_COLLISION",
    "GOAL_VIOLATES_PATH_CONSTRAINTS",
    "GOAL_CONSTRAINTS_VIOLATED",
    "GOAL_STATE_INVALID",
    "INVALID_GOAL_CONSTRAINTS",
    "NO_IK_SOLUTION",
}
_GOAL_TOLERANCE_M, _GOAL_TOLERANCE_RAD = 0.0005, 0.002
_STEP_M = 0.005
_STOP_S = 0.2
# A joint step that is this many times the mean step, or this large, means that the arm would change
# its configuration.
_JUMP_FACTOR, _JUMP_RAD = 5.0, 0.3
_MIN_PATH_FRACTION = 1 - 1e-6


@dataclass(frozen=True)
class Limits:
    """The speed and time limits of a `MoveItArm`.

    `scaling` is the share of the joints' top speeds and accelerations that a move may use. A
    straight move takes at least `straight_s`, and a scan's mean speed is at most `scan_m_s`.
    Planning may take up to `planning_s`. A reply or a move that is `overdue_s` late has failed.
    That limit is on the real clock, so raise it for a slow simulator.
    """

    scaling: float = 0.2
    straight_s: float = 1.5
    scan_m_s: float = 0.2
    planning_s: float = 5.0
    overdue_s: float = 30.0

    def __post_init__(self) -> None:
        # MoveIt would treat a scaling that is out of range as full speed.
        if not (0 < self.scaling <= 1 and all(value > 0 for value in vars(self).values())):
            raise EvsegError("each limit must be above 0, and scaling can be at most 1")


class MoveItArm:
    """An `Arm` that MoveIt plans for and moves.

    `links` maps each tool to the link whose pose the grasps give. Poses are in `frame`.
    `/tf_static` must fix `camera_frame` to the first of those links. After a `MotionError` or an
    interruption, every move raises until `reset` is called.
    """

    def __init__(
        self,
        group: str,
        links: Mapping[str, str],
        frame: str = "base_link",
        camera_frame: str = "event_camera",
        *,
        limits: Limits | None = None,
        namespace: str = "/",
        timeout_s: float = 30.0,
    ) -> None:
        self._group, self._links, self._header = group, dict(links), Header(frame_id=frame)
        self._limits, self._failure = limits or Limits(), ""
        self._ros = ros = Connection("evseg_moveit_client", namespace)
        self._events = ros.node.create_publisher(String, "trajectory_execution_event", 1)
        self._paths = ros.node.create_client(GetCartesianPath, "compute_cartesian_path")
        self._planning = Action(ros, MoveGroup, "move_action", timeout_s)
        self._execution = Action(
            ros, ExecuteTrajectory, "execute_trajectory", timeout_s, self._stop
        )
        if not ros.wait_until(self._paths.service_is_ready, timeout_s):
            raise EvsegError(f"move_group does not serve compute_cartesian_path under {namespace}")
        self._scanning_link = next(iter(links.values()))
        self._link_in_camera = fixed_pose(ros, self._scanning_link, camera_frame, timeout_s)

    def scan(self, camera_poses: Sequence[Array]) -> None:
        poses = [pose @ self._link_in_camera for pose in camera_poses]
        length_m = np.linalg.norm(np.diff(np.array(poses)[:, :3, 3], axis=0), axis=1).sum()
        with self._moving():
            if not self._plan_and_move(poses[0], self._scanning_link):
                raise MotionError("MoveIt finds no way to the start of the scan")
            min_duration_s = float(length_m) / self._limits.scan_m_s
            if poses[1:] and not self._follow_path(poses[1:], self._scanning_link, min_duration_s):
                raise MotionError("the arm cannot follow the whole scan")

    def move_to(self, pose: Array, tool: str) -> bool:
        with self._moving():
            return self._plan_and_move(pose, self._link_of(tool))

    def move_straight(self, pose: Array, tool: str) -> bool:
        with self._moving():
            return self._follow_path([pose], self._link_of(tool), self._limits.straight_s)

    def reset(self) -> None:
        """Allows moves again. Call it once somebody has seen that the arm is free to move."""
        self._failure = ""

    def close(self) -> None:
        self._ros.close()

    @contextmanager
    def _moving(self) -> Iterator[None]:
        if self._failure:
            raise MotionError(f"the arm stays still until reset(), after this: {self._failure}")
        try:
            yield
        except BaseException as error:
            self._failure = str(error) or "it was interrupted"
            raise

    def _link_of(self, tool: str) -> str:
        if tool not in self._links:
            raise MotionError(f"links names no link for the tool {tool}")
        return self._links[tool]

    def _plan_and_move(self, pose: Array, link: str) -> bool:
        # Planning and moving are two calls, so that a failure says whether the arm has moved.
        goal, limits = MoveGroup.Goal(), self._limits
        request, options = goal.request, goal.planning_options
        request.group_name, request.start_state.is_diff = self._group, True
        request.goal_constraints = [_constraints(self._header, link, _checked(pose))]
        request.num_planning_attempts, request.allowed_planning_time = 1, float(limits.planning_s)
        request.max_velocity_scaling_factor = float(limits.scaling)
        request.max_acceleration_scaling_factor = float(limits.scaling)
        options.plan_only = options.planning_scene_diff.is_diff = True
        options.planning_scene_diff.robot_state.is_diff = True
        outcome = self._planning.run(goal, limits.planning_s + limits.overdue_s)
        code = _name_of(outcome.result.error_code)
        if code in _UNREACHABLE_CODES and not outcome.was_cancelled:
            return False
        if code != "SUCCESS" or not outcome.succeeded:
            raise MotionError(f"planning failed, with the code {code}")
        self._execute(outcome.result.planned_trajectory)
        return True

    def _follow_path(self, poses: Sequence[Array], link: str, min_duration_s: float) -> bool:
        request = GetCartesianPath.Request(
            header=self._header,
            group_name=self._group,
            link_name=link,
            waypoints=[_checked(pose) for pose in poses],
            max_step=_STEP_M,
            jump_threshold=_JUMP_FACTOR,
            revolute_jump_threshold=_JUMP_RAD,
            avoid_collisions=True,
        )
        request.start_state.is_diff = True
        reply = self._paths.call_async(request)
        if not self._ros.wait_until(reply.done, self._limits.overdue_s):
            raise MotionError("compute_cartesian_path does not reply")
        path = reply.result()
        if (code := _name_of(path.error_code)) != "SUCCESS":
            raise MotionError(f"planning a straight path failed, with the code {code}")
        # MoveIt reports success however little of the path it could follow.
        if not path.fraction >= _MIN_PATH_FRACTION:
            return False
        # The path is timed for full speed. It is slowed here, because not every release of MoveIt
        # heeds a request for less.
        if seconds := _duration_s(path.solution):
            _slow_down(path.solution, max(1 / self._limits.scaling, min_duration_s / seconds))
        self._execute(path.solution)
        return True

    def _execute(self, trajectory: RobotTrajectory) -> None:
        points, seconds = trajectory.joint_trajectory.points, _duration_s(trajectory)
        if not points or (len(points) > 1 and not seconds):
            raise MotionError("MoveIt's plan is empty, or has no times: check the joints' limits")
        goal = ExecuteTrajectory.Goal(trajectory=trajectory)
        outcome = self._execution.run(goal, seconds + self._limits.overdue_s)
        if (code := _name_of(outcome.result.error_code)) != "SUCCESS" or not outcome.succeeded:
            raise MotionError(f"the move was cut short, with the code {code}")

    def _stop(self) -> None:
        self._events.publish(String(data="stop"))
        # The program may end right after this, and would take an undelivered message with it.
        self._events.wait_for_all_acked(Duration(seconds=_STOP_S))


def _checked(pose: Array) -> Pose:
    if not np.isfinite(pose).all():
        raise MotionError("a pose has a number that is not finite")
    return pose_message(pose)


def _name_of(code: Any) -> str:
    names = (name for name in dir(MoveItErrorCodes) if name.isupper())
    return next((name for name in names if getattr(code, name, None) == code.val), str(code.val))


def _constraints(header: Header, link: str, pose: Pose) -> Constraints:
    position_goal = PositionConstraint(header=header, link_name=link, weight=1.0)
    ball = SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[_GOAL_TOLERANCE_M])
    position_goal.constraint_region.primitives = [ball]
    position_goal.constraint_region.primitive_poses = [Pose(position=pose.position)]
    orientation_goal = OrientationConstraint(
        header=header,
        link_name=link,
        orientation=pose.orientation,
        parameterization=OrientationConstraint.ROTATION_VECTOR,
        weight=1.0,
        **{f"absolute_{axis}_axis_tolerance": _GOAL_TOLERANCE_RAD for axis in "xyz"},
    )
    return Constraints(
        position_constraints=[position_goal], orientation_constraints=[orientation_goal]
    )


def _duration_s(trajectory: RobotTrajectory) -> float:
    points = trajectory.joint_trajectory.points
    return Duration.from_msg(points[-1].time_from_start).nanoseconds / 1e9 if points else 0.0


def _slow_down(trajectory: RobotTrajectory, factor: float) -> None:
    for point in trajectory.joint_trajectory.points:
        nanoseconds = round(factor * Duration.from_msg(point.time_from_start).nanoseconds)
        point.time_from_start = Duration(nanoseconds=nanoseconds).to_msg()
        point.velocities = [value / factor for value in point.velocities]
        point.accelerations = [value / factor**2 for value in point.accelerations]
