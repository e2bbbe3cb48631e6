"""Defines what the pick loop needs of a robot and of the perception. Poses are as in `answers`."""

from collections.abc import Sequence
from typing import Protocol

from evseg_ros.arrays import Array
from evseg_ros.picking.answers import Answer


class MotionError(Exception):
    """A move began and did not end where it should. The loop stops, and moves nothing more."""


class Arm(Protocol):
    """A robot's arm. Each method returns once it rests, or raises `MotionError`."""

    def scan(self, camera_poses: Sequence[Array]) -> None:
        """Takes the camera's optical frame to the first pose, and then along any others."""

    def move_to(self, pose: Array, tool: str) -> bool:
        """Takes the tool to the pose by any free path. Without one, it stays and returns False."""

    def move_straight(self, pose: Array, tool: str) -> bool:
        """Takes the tool there in a straight line. If it cannot, it stays and returns False."""


class Gripper(Protocol):
    def open(self, opening_m: float) -> None:
        """Lets go, and sets the jaws this far apart. A suction cup ignores the number."""

    def close(self) -> None: ...

    def is_holding(self) -> bool: ...


class Perceiver(Protocol):
    """The source of answers. The ROS client and the simulated cell both have these methods."""

    def start_scan(self) -> None:
        """Drops the map, so that the next one shows nothing from before this call."""

    def ask(self, object_id: int = 0, class_name: str = "") -> Answer:
        """Waits for a settled answer, for a limited time."""

    def report_failure(self, offer_id: str) -> None:
        """Keeps that grasp from being offered again while its object lies as it did."""

    def is_gone(self, offer_id: str) -> bool | None:
        """Says whether the offer's object has left its place, or None if the scan does not tell."""
