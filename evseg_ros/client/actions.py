"""Calls a ROS action, and leaves no goal running that it has given up on."""

from collections.abc import Callable
from typing import Any, NamedTuple

from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient

from evseg_ros.client.connection import Connection
from evseg_ros.errors import EvsegError
from evseg_ros.picking.interfaces import MotionError

_ACCEPT_S, _CANCEL_S = 10.0, 2.0


class ActionOutcome(NamedTuple):
    """How a goal ended. Unless it `succeeded`, it was aborted or `was_cancelled` by another."""

    result: Any
    succeeded: bool
    was_cancelled: bool


class Action:
    """A client of one action.

    `stop` is called whenever a goal is given up, for a server that takes no notice of cancelling.
    """

    def __init__(
        self,
        ros: Connection,
        kind: type,
        name: str,
        timeout_s: float,
        stop: Callable[[], None] = lambda: None,
    ) -> None:
        self._ros, self._name, self._stop = ros, name, stop
        self._client = ActionClient(ros.node, kind, name)
        if not ros.wait_until(self._client.server_is_ready, timeout_s):
            where = ros.node.get_namespace()
            raise EvsegError(f"no server has the action {name} ({kind.__name__}) under {where}")

    def run(self, goal: Any, timeout_s: float) -> ActionOutcome:
        """Raises `MotionError` if the goal is rejected, or does not end in time."""
        sent = None
        try:
            sent = self._client.send_goal_async(goal)
            if not self._ros.wait_until(sent.done, _ACCEPT_S):
                raise MotionError(f"{self._name} does not reply")
            ended = sent.result().get_result_async() if sent.result().accepted else None
            if ended and not self._ros.wait_until(ended.done, timeout_s):
                raise MotionError(f"{self._name} has not ended after {timeout_s:.1f} s")
        except BaseException:
            # A Ctrl-C that lands inside rclpy's bindings can come out as any exception.
            self._give_up(sent)
            raise
        if not ended:
            raise MotionError(f"{self._name} rejected the goal")
        status = ended.result().status
        flags = status == GoalStatus.STATUS_SUCCEEDED, status == GoalStatus.STATUS_CANCELED
        return ActionOutcome(ended.result().result, *flags)

    def _give_up(self, sent: Any) -> None:
        # With rclpy's own signal handlers, Ctrl-C has already ended ROS.
        if not self._ros.node.context.ok():
            return
        self._stop()
        if sent and self._ros.wait_until(sent.done, _CANCEL_S) and sent.result().accepted:
            self._ros.wait_until(sent.result().cancel_goal_async().done, _CANCEL_S)
