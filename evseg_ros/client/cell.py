"""Commands the arm and the grippers of the simulated cell that `source:=sim` starts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseArray, PoseStamped
from std_msgs.msg import Bool, Float64, Header, String

from evseg_ros.arrays import Array
from evseg_ros.cell_defaults import BASE_FRAME
from evseg_ros.client.connection import Connection
from evseg_ros.errors import EvsegError
from evseg_ros.output.replies import pose_from_json
from evseg_ros.picking.interfaces import MotionError
from evseg_ros.picking.loop import Station
from evseg_ros.ros.poses import pose_message
from evseg_ros.settings import JAWS

_COMMANDS = {
    "move_to": PoseStamped,
    "move_straight": PoseStamped,
    "scan": PoseArray,
    "tool": String,
    "jaws": Float64,
    "suction": Bool,
}
# A cell that sends no state for this long has stopped. A slow one may take any time over a move.
_SILENCE_S = 20.0
# A command counts as lost if the cell has not counted it within this many state messages.
_MAX_UNCOUNTED_STATES = 200
# An opening of zero means gripping, so `open` asks for at least this much.
_MIN_OPENING_M = 1e-4


class CellArm:
    """An `Arm` for the simulated cell, which nothing else may command at the same time.

    It waits up to `timeout_s` for the cell to appear.
    """

    def __init__(self, namespace: str = "/evseg", timeout_s: float = 60.0) -> None:
        self._ros = Connection("evseg_cell_client", namespace)
        self._status: DiagnosticStatus | None = None
        node = self._ros.node
        node.create_subscription(DiagnosticStatus, "cell/state", self._receive, 1)
        self._publishers = {
            name: node.create_publisher(kind, f"cell/{name}", 1) for name, kind in _COMMANDS.items()
        }
        counts = [publisher.get_subscription_count for publisher in self._publishers.values()]
        if not self._ros.wait_until(lambda: self._status and all(c() for c in counts), timeout_s):
            self.close()
            raise EvsegError(f"no simulated cell runs under {namespace}: launch with source:=sim")

    def state(self) -> dict[str, Any]:
        """Returns the values of `cell/state`, such as `objects_left` and `fixture_hits`."""
        # The first message is discarded, because it may have been queued since the last call.
        self._next_state()
        return self._next_state()[0]

    def station(self) -> Station:
        state = self.state()
        grippers = {tool: CellGripper(self, tool) for tool in state["tools"]}
        poses = pose_from_json(state["overview"]), pose_from_json(state["drop"])
        return Station(self, grippers, *poses, tuple(state["heights"]))

    def scan(self, camera_poses: Sequence[Array]) -> None:
        poses = [pose_message(pose) for pose in camera_poses]
        self._move("scan", PoseArray(header=Header(frame_id=BASE_FRAME), poses=poses))

    def move_to(self, pose: Array, tool: str) -> bool:
        self._move("move_to", _stamped(pose), tool)
        return True

    def move_straight(self, pose: Array, tool: str) -> bool:
        self._move("move_straight", _stamped(pose), tool)
        return True

    def command(self, name: str, message: Any, tool: str = "") -> dict[str, Any]:
        """Publishes a message on `cell/NAME`, and returns the state once the hand is at rest.

        If a `tool` is given, the hand changes to it first.
        """
        before = self.state()
        if tool not in ("", before["tool"]):
            before = self.command("tool", String(data=tool))
        self._publishers[name].publish(message)
        for _ in range(_MAX_UNCOUNTED_STATES):
            state, refusal = self._next_state()
            if state["commands"] > before["commands"]:
                break
        else:
            raise MotionError(f"the cell did not get the command on cell/{name}")
        if refusal:
            raise MotionError(refusal)
        while state["motion"] == "moving":
            state, _ = self._next_state()
        return state

    def close(self) -> None:
        self._ros.close()

    def _move(self, name: str, message: Any, tool: str = "") -> None:
        if self.command(name, message, tool)["motion"] != "arrived":
            raise MotionError(f"the hand has run into something, and so {name} stopped short")

    def _next_state(self) -> tuple[dict[str, Any], str]:
        """Returns the next state's values, and why the last command was refused, if it was."""
        self._status = None
        if not self._ros.wait_until(lambda: self._status, _SILENCE_S):
            raise MotionError("the simulated cell has stopped")
        status: Any = self._status
        return {pair.key: json.loads(pair.value) for pair in status.values}, status.message

    def _receive(self, status: DiagnosticStatus) -> None:
        self._status = status


@dataclass(frozen=True)
class CellGripper:
    """A `Gripper` for the simulated cell's jaws or its suction cup."""

    arm: CellArm
    tool: str

    def open(self, opening_m: float) -> None:
        self._set(max(float(opening_m), _MIN_OPENING_M))

    def close(self) -> None:
        self._set(0.0)

    def is_holding(self) -> bool:
        return bool(self.arm.state()["is_holding"])

    def _set(self, opening_m: float) -> None:
        message = Float64(data=opening_m) if self.tool == JAWS else Bool(data=not opening_m)
        self.arm.command(self.tool, message, self.tool)


def _stamped(pose: Array) -> PoseStamped:
    return PoseStamped(header=Header(frame_id=BASE_FRAME), pose=pose_message(pose))
