"""Defines what a planner gets when it asks. Poses are 4x4, in metres, in `target_frame`."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array


class State(Enum):
    """The kind of an answer. Only `READY` comes with grasps."""

    READY = "ready"
    # Another scan is needed before anything can be said.
    SCAN = "scan"
    # There are objects, but none can be taken.
    BLOCKED = "blocked"
    EMPTY = "empty"
    # The object or class that was asked for is not among those in view.
    NOT_FOUND = "not_found"
    # The camera is still moving, or has only just stopped.
    UNSETTLED = "unsettled"
    # The camera, its calibration or TF has a problem that no scan will mend.
    FAULT = "fault"


@dataclass(frozen=True)
class Offer:
    """One way to take an object. `id` names the offer in later reports.

    `pose` is the pose of the link that `tool_offset` or `cup_offset` names. Its z is the approach,
    and its y is the closing direction. The jaws must be `opening` apart on their way in, and the
    object is `width` wide between them. The way in is straight along z and `approach_m` long, and
    the way out is the same.
    """

    id: str
    object_id: int
    class_name: str
    tool: str
    pose: Array
    opening: float
    width: float
    score: float
    approach_m: float

    @property
    def pregrasp(self) -> Array:
        """The pose at which the way in starts. It is above everything that was measured."""
        pose = self.pose.copy()
        pose[:3, 3] -= self.approach_m * pose[:3, 2]
        return pose


class ScanAdvice(NamedTuple):
    """Advice to scan above the point `target`, setting off along the level vector `direction`.

    `direction` has length 1. If `is_close_up` is set, a lower camera is likely to help.
    """

    target: Array
    direction: Array = np.array([1.0, 0, 0])
    is_close_up: bool = False


@dataclass(frozen=True)
class Answer:
    """The answer to a request for grasps. It has `offers`, best first, or a `reason` in words.

    `advice` says which scan is most likely to give a grasp. It is None if no scan is worth making.
    """

    state: State
    reason: str = ""
    offers: tuple[Offer, ...] = ()
    advice: ScanAdvice | None = None
