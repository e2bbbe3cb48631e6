"""Checks a planner's commands, and carries them out with the simulated hand."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.offline.simulation.bins.hand import SPEED_M_S
from evseg_ros.offline.simulation.bins.robot import way_over_bin
from evseg_ros.offline.simulation.bins.world import World
from evseg_ros.offline.simulation.robot.camera import CAMERA_ON_TOOL
from evseg_ros.settings import JAWS, SUCTION

MOVING, ARRIVED, BLOCKED = "moving", "arrived", "blocked"

_TRAVEL_M_S = 0.5
_REACH_M = 3.0
# The hand's joints lose a degree of freedom where it points level.
_MAX_TILT_DEGREES = 75
_MAX_POSES = 1000
# A hand that trembles counts as resting after this many windows.
_MAX_SETTLING_WINDOWS = 12
# A hand that rests further than this from its goal is held back by something.
_ARRIVED_M = 0.005


class Controller:
    """The simulated robot's controller, in which each move replaces the one before.

    A command that raises `EvsegError` has changed nothing.
    """

    def __init__(self, world: World) -> None:
        self._world, self._hand, self._settings = world, world.hand, world.settings
        # Each stage of a move has the fingertips' poses and their speed, and ends at rest.
        self._stages: deque[tuple[list[Array], float]] = deque()
        self._goal, self._is_busy, self._settling = self._hand.pose, False, 0

    @property
    def motion(self) -> str:
        if self._is_busy:
            return MOVING
        is_near = math.dist(self._hand.pose[:3, 3], self._goal[:3, 3]) < _ARRIVED_M
        return ARRIVED if is_near else BLOCKED

    def move_to(self, link_pose: Array) -> None:
        self._start((way_over_bin(self._world, self._fingertip_pose(link_pose)), _TRAVEL_M_S))

    def move_straight(self, link_pose: Array) -> None:
        self._start(([self._fingertip_pose(link_pose)], SPEED_M_S))

    def scan(self, camera_poses: Sequence[Array]) -> None:
        if not 0 < len(camera_poses) <= _MAX_POSES:
            raise EvsegError(f"a scan needs 1 to {_MAX_POSES} poses")
        poses = [_reachable(pose @ np.linalg.inv(CAMERA_ON_TOOL)) for pose in camera_poses]
        self._start((way_over_bin(self._world, poses[0]), _TRAVEL_M_S), (poses, SPEED_M_S))

    def change_tool(self, tool: str) -> None:
        if tool not in self._settings.tools:
            tools = " and ".join(self._settings.tools)
            raise EvsegError(f"the cell has {tools}, and no {tool[:40]!r}: see the setting gripper")
        if tool != self._hand.tool:
            self._hand.change_tool(tool)
            self._note_command()

    def set_jaws(self, opening_m: float) -> None:
        self._require(JAWS)
        # Openings that came as 32-bit numbers may be a little over.
        if not 0 <= opening_m <= self._settings.max_opening + 1e-6:
            raise EvsegError(
                f"the jaws open by 0 to {self._settings.max_opening} m, not {opening_m}"
            )
        if opening_m:
            self._hand.release(opening_m)
        else:
            self._hand.grip()
        self._note_command()

    def set_suction(self, is_on: bool) -> None:
        self._require(SUCTION)
        if not is_on:
            self._hand.release(self._settings.max_opening)
        elif not self._hand.is_holding:
            self._hand.grip()
        self._note_command()

    def step(self) -> None:
        """Advances the world by one window."""
        self._world.step()
        if not self._is_busy or self._hand.is_commanded:
            return
        self._settling += 1
        # In the first window the motors only get their targets, so the hand still seems at rest.
        if self._settling > (1 if self._hand.is_at_rest else _MAX_SETTLING_WINDOWS):
            self._is_busy = False
            self._follow_next_stage()

    def _require(self, tool: str) -> None:
        if self._hand.tool != tool:
            raise EvsegError(f"the hand carries {self._hand.tool}: change its tool to {tool} first")

    def _fingertip_pose(self, link_pose: Array) -> Array:
        tips = link_pose.copy()
        tips[:3, 3] += self._settings.offset_of(self._hand.tool) * link_pose[:3, 2]
        return _reachable(tips)

    def _start(self, *stages: tuple[list[Array], float]) -> None:
        self._stages, self._goal = deque(stages), stages[-1][0][-1]
        self._follow_next_stage()

    def _follow_next_stage(self) -> None:
        if self._stages:
            self._hand.follow(*self._stages.popleft())
            self._note_command()

    def _note_command(self) -> None:
        self._is_busy, self._settling = True, 0


def _reachable(tips: Array) -> Array:
    if math.hypot(*tips[:3, 3]) > _REACH_M:
        raise EvsegError(f"a pose is over {_REACH_M:g} m from the bin: give it in metres")
    if -tips[2, 2] < math.cos(math.radians(_MAX_TILT_DEGREES)):
        raise EvsegError(f"a pose's z must point down, to within {_MAX_TILT_DEGREES} degrees")
    return tips
