"""What the pick loop needs of a robot and of the perception. Poses are as in `answers`."""

from collections.abc import Sequence
from typing import Protocol

from evseg_ros.arrays import Array
from evseg_ros.picking.answers import Answer


class MotionError(Exception):
    """A move began and did not end where it should. The loop stops, and moves nothing more."""


class Arm(Protocol):
    """Each method returns once the arm is at rest, and raises `MotionError` if a move fails."""

    def scan(self, camera_poses: Sequence[Array]) -> None:
        """Takes the camera's optical frame to the first pose, and then along any others."""

    def move_to(self, pose: Array, tool: str) -> bool:
        """Takes the tool there by any free way. Returns False, unmoved, if it finds none."""

    def move_straight(self, pose: Array, tool: str) -> bool:
        """Returns False, unmoved, if the arm cannot follow the whole line."""


class Gripper(Protocol):
    def open(self, opening_m: float) -> None:
        """Lets go, and sets the jaws this far apart. A suction cup ignores the number."""

    def close(self) -> None: ...

    def is_holding(self) -> bool: ...


class Perceiver(Protocol):
    """The ROS client and the simulated cell both have these methods."""

    def start_scan(self) -> None:
        """Drops the map, so that the next one shows nothing from before this call."""

    def ask(self, object_id: int = 0, class_name: str = "") -> Answer:
        """Waits for a settled answer, for a limited time."""

    def report_failure(self, offer_id: str) -> None: ...

    def is_gone(self, offer_id: str) -> bool | None: ...
