"""Commands parallel jaws through a `control_msgs/GripperCommand` action."""

from collections.abc import Mapping

import numpy as np
from control_msgs.action import GripperCommand

from evseg_ros.client.actions import Action
from evseg_ros.client.connection import Connection
from evseg_ros.errors import EvsegError
from evseg_ros.picking.interfaces import MotionError

_MOVE_S = 15.0
# Jaws that stop closer together than this hold nothing.
_MIN_OBJECT_WIDTH_M = 0.002
# The clearance around the fingers is planned for an opening that is accurate to within this.
_OPENING_TOLERANCE_M = 0.003


class ActionGripper:
    """A `Gripper` for parallel jaws that a `GripperCommand` action moves.

    Many controllers take a finger joint's position, and not the gap between the fingers.
    `positions` therefore maps two or more openings, in metres, to the action's positions. The
    position is interpolated between them, and the smallest opening is where the jaws are closed.
    """

    def __init__(
        self,
        action: str,
        positions: Mapping[float, float],
        max_effort: float,
        timeout_s: float = 30.0,
    ) -> None:
        self._openings = np.array(sorted(positions), float)
        self._positions = np.array([positions[opening] for opening in sorted(positions)], float)
        steps = np.diff(self._positions)
        if not (len(steps) and ((steps > 0).all() or (steps < 0).all())):
            raise EvsegError("positions needs two or more openings, whose positions rise or fall")
        self._max_effort, self._is_closed = float(max_effort), False
        self._ros = Connection("evseg_gripper_client", "/")
        self._action = Action(self._ros, GripperCommand, action, timeout_s)

    def open(self, opening_m: float) -> None:
        self._is_closed = False
        if not opening_m <= self._openings[-1] + _OPENING_TOLERANCE_M:
            raise MotionError(f"the jaws cannot open by {opening_m} m: correct max_opening")
        if abs((gap_m := self._move(opening_m)) - opening_m) > _OPENING_TOLERANCE_M:
            raise MotionError(f"the jaws stopped {gap_m:.3f} m apart, and not {opening_m:.3f} m")

    def close(self) -> None:
        self._move(self._openings[0])
        self._is_closed = True

    def is_holding(self) -> bool:
        """Says whether the jaws hold an object.

        It closes them again, because the action reports their position only when a goal ends.
        """
        closed_m = float(self._openings[0])
        return self._is_closed and self._move(closed_m) > closed_m + _MIN_OBJECT_WIDTH_M

    def _move(self, opening_m: float) -> float:
        """Moves the jaws, and returns the opening in metres at which they stopped."""
        goal = GripperCommand.Goal()
        goal.command.position = float(np.interp(opening_m, self._openings, self._positions))
        goal.command.max_effort = self._max_effort
        result, succeeded, was_cancelled = self._action.run(goal, _MOVE_S)
        # By default, ros2_control aborts a goal that stalls, as every grip on an object does.
        if was_cancelled or not (succeeded or result.stalled):
            raise MotionError("the gripper's goal was cancelled or aborted")
        order = self._positions.argsort()
        return float(np.interp(result.position, self._positions[order], self._openings[order]))
