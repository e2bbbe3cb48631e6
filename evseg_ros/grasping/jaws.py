"""Plans grasps for parallel jaws, and chooses those that clear the map and hold best."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.candidates import GraspCandidates, sample_candidates
from evseg_ros.grasping.checks import CheckedGrasps
from evseg_ros.grasping.collision import Margins
from evseg_ros.grasping.plan import Plan, covariance_of
from evseg_ros.mapping.scene_map import ObjectShape, SceneMap
from evseg_ros.settings import GraspSettings


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # A map has time for this many places along each object, and for this many of the best
    # candidates. A thorough search tries every candidate, at more places.
    usual_places: int = 5
    usual_candidates: int = 40
    thorough_places: int = 7
    # The last map's grasp keeps its place unless another is better by this factor.
    hysteresis_factor: float = 1.2
    # Two grasps are the same if they differ by less than this angle and this distance.
    same_angle_rad: float = 0.1
    same_place_m: float = 0.005


TUNING = Tuning()
# The bounds of the rig's errors have no sign, so half a turn of directions covers them all.
_ANGLES = np.linspace(0, np.pi, 13)
_SIDEWAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), np.zeros(len(_ANGLES))])
_UP = np.array([0, 0, 1.0])


class RigBounds(NamedTuple):
    """The rig's greatest errors at one object. `sideways` has one for each of `_ANGLES`."""

    sideways: Array
    vertical: float

    @classmethod
    def at(cls, shape: ObjectShape, scene: SceneMap) -> "RigBounds":
        vertical = float(scene.rig.bound(np.append(shape.centroid, shape.bottom), _UP))
        return cls(scene.rig.bound(shape.top_centre, _SIDEWAYS), vertical)

    @property
    def landing_error_m(self) -> float:
        """How far the fingers are likely to land beside their place."""
        return float(self.sideways.mean()) / 2

    def margins(self, candidates: GraspCandidates) -> Margins:
        yaws = np.angle(candidates.closings)
        across, along = (
            np.interp((yaws + turn) % np.pi, _ANGLES, self.sideways) for turn in (0, np.pi / 2)
        )
        return Margins(across, along, self.vertical)


class JawGraspPlanner:
    """Plans one object's grasps. `last` is the object's plan in the previous map.

    The collision check takes time for each candidate, so only the most promising ones are tried,
    unless the search `is_thorough`.
    """

    def __init__(
        self,
        shape: ObjectShape,
        scene: SceneMap,
        gripper: GraspSettings,
        last: Plan | None = None,
        *,
        is_thorough: bool = False,
    ) -> None:
        self._shape, self._scene, self._last = shape, scene, last
        bounds = RigBounds.at(shape, scene)
        self._candidates = _best_candidates(
            shape, gripper, bounds.landing_error_m, last, is_thorough
        )
        self._yaws = np.angle(self._candidates.closings)
        margins = bounds.margins(self._candidates)
        self._checked = CheckedGrasps(shape, scene, gripper, self._candidates, margins)

    def best(self) -> Plan:
        """Returns the best grasp. If none is feasible, the one that came closest has the reason."""
        checked, candidates, last = self._checked, self._candidates, self._last
        ranks = checked.qualities + 1e-6 * checked.progress + 1e-8 * candidates.holds
        if last and last.quality:
            is_same = np.abs(np.sin(self._yaws - last.yaw)) < TUNING.same_angle_rad
            is_same &= (
                np.abs(candidates.middles - complex(*last.position[:2])) < TUNING.same_place_m
            )
            ranks = ranks * np.where(is_same, TUNING.hysteresis_factor, 1)
        return self._plan(*divmod(int(ranks.argmax()), len(self._yaws)))

    def ranked(self) -> Iterator[Plan]:
        """Yields the feasible grasps, best first."""
        qualities = self._checked.qualities
        best = qualities.max(axis=0) * (not self._scene.refusal)
        for index in np.argsort(-best, kind="stable")[: np.count_nonzero(best)].tolist():
            yield self._plan(int(qualities[:, index].argmax()), index)

    def _plan(self, row: int, index: int) -> Plan:
        checked, middle = self._checked, self._candidates.middles[index]
        # Half a turn gives the same grasp, so the yaw that turns the wrist least is taken.
        last_yaw = self._last.yaw if self._last else 0.0
        yaw = last_yaw + (self._yaws[index] - last_yaw + np.pi / 2) % np.pi - np.pi / 2
        reason = self._scene.refusal or checked.reason(row, index)
        height = checked.lowest[index] if reason else checked.tips[row, index]
        position = np.array([middle.real, middle.imag, height])
        return Plan(
            self._shape,
            position,
            float(yaw),
            float(self._candidates.widths[index]),
            float(checked.openings[row, index]),
            0.0 if reason else float(checked.qualities[row, index]),
            reason,
            covariance_of(self._shape, self._scene, position),
        )


def _best_candidates(
    shape: ObjectShape,
    gripper: GraspSettings,
    landing_error_m: float,
    last: Plan | None,
    is_thorough: bool,
) -> GraspCandidates:
    """Samples candidates, and keeps those that hold best and are narrowest."""
    yaws = [last.yaw] if last else []
    places, max_count = (
        (TUNING.thorough_places, None)
        if is_thorough
        else (TUNING.usual_places, TUNING.usual_candidates)
    )
    sampled = sample_candidates(
        shape.outline, shape.centroid, gripper.finger_width, landing_error_m, yaws, places
    )
    merits = sampled.holds / np.sqrt(sampled.widths.clip(1e-3))
    merits *= np.where(sampled.widths < gripper.max_opening, 1, 1e-3)
    return sampled.where(np.argsort(-merits, kind="stable")[:max_count])
