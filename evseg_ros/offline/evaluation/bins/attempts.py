"""Judges each attempt of the pick loop by what the simulator knows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.bins.robot import SimulatedArm

# The hand has bumped into something if it stops this far short, or shifts a neighbour this far.
_BUMP_M = 0.005


class Attempt(NamedTuple):
    """One attempt at a pick. `carried` counts the objects that reached the drop.

    `is_bump` is true if the hand stopped short on its approach, shifted an object that it did not
    then take, or touched the table or the bin.
    """

    tool: str
    carried: int
    is_bump: bool

    @property
    def outcome(self) -> str:
        if self.is_bump:
            return "bumped"
        return {0: "missed", 1: "succeeded"}.get(self.carried, "took several")


class _Approach(NamedTuple):
    is_short: bool
    shifted: set[int]
    earlier_hits: int


@dataclass
class JudgedArm(SimulatedArm):
    """A simulated arm that records its attempts.

    An attempt runs from the straight approach until the gripper opens again.
    """

    attempts: list[Attempt] = field(default_factory=list)
    _approach: _Approach | None = None

    def move_straight(self, pose: Array, tool: str) -> bool:
        world = self.world
        before, hits = world.places[:, :3].copy(), world.fixture_hits
        super().move_straight(pose, tool)
        if self._approach is None:
            short_m = np.linalg.norm(world.hand.pose[:3, 3] - self._tips(pose, tool)[:3, 3])
            is_shifted = np.linalg.norm(world.places[:, :3] - before, axis=1) > _BUMP_M
            shifted = set((np.flatnonzero(is_shifted) + 1).tolist())
            self._approach = _Approach(bool(short_m > _BUMP_M), shifted, hits)
        return True

    def open(self, opening_m: float) -> None:
        world, approach, earlier = self.world, self._approach, set(self.world.removed)
        super().open(opening_m)
        if approach:
            carried = world.removed - earlier
            has_hit = world.fixture_hits > approach.earlier_hits
            # After a miss the intended object is not known, so one object is allowed to shift.
            is_bump = (
                approach.is_short or has_hit or len(approach.shifted - carried) > (not carried)
            )
            self.attempts.append(Attempt(world.hand.tool, len(carried), is_bump))
            self._approach = None
