"""Plans grasps for parallel jaws: of those that clear the map, the ones that hold best."""

from collections.abc import Iterator

import numpy as np

from evseg_ros.grasping.candidates import GraspCandidates, sample_candidates
from evseg_ros.grasping.checks import CheckedGrasps
from evseg_ros.grasping.collision import Margins
from evseg_ros.grasping.plan import Plan, covariance_of
from evseg_ros.mapping.scene_map import ObjectShape, SceneMap
from evseg_ros.settings import GraspSettings

# A map has time for so many places along each object, and for the best so many candidates.
_USUAL_PLACES, _USUAL_CANDIDATES = 5, 40
_ALL_PLACES = 7
# The last map's grasp keeps its place unless another is better by this factor.
_LOYALTY = 1.2
# Two grasps are the same if they differ by less than this angle and this distance.
_SAME_RAD, _SAME_M = 0.1, 0.005
# The rig's errors have no sign, so half a turn of directions covers them all.
_ANGLES = np.linspace(0, np.pi, 13)
_SIDEWAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), np.zeros(len(_ANGLES))])
_UP = np.array([0, 0, 1.0])


class JawGrasps:
    """One object's grasps. `last` is its plan in the map before.

    The collision check takes time for each candidate, so only the most promising are tried,
    unless it `is_thorough`.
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
        bounds = scene.rig.bound(np.append(shape.centroid, shape.top), _SIDEWAYS)
        slack_m = float(bounds.mean()) / 2
        self._candidates = _best_candidates(shape, gripper, slack_m, last, is_thorough)
        self._yaws = yaws = np.angle(self._candidates.closings)
        across, along = (np.interp((yaws + t) % np.pi, _ANGLES, bounds) for t in (0, np.pi / 2))
        vertical = float(scene.rig.bound(np.append(shape.centroid, shape.bottom), _UP))
        margins = Margins(across, along, vertical)
        self._checked = CheckedGrasps(shape, scene, gripper, self._candidates, margins)

    def best(self) -> Plan:
        """If none can be done, the one that came closest gives the reason."""
        checked, candidates, last = self._checked, self._candidates, self._last
        ranks = checked.qualities + 1e-6 * checked.progress + 1e-8 * candidates.holds
        if last and last.quality:
            is_same = np.abs(np.sin(self._yaws - last.yaw)) < _SAME_RAD
            is_same &= np.abs(candidates.middles - complex(*last.position[:2])) < _SAME_M
            ranks = ranks * np.where(is_same, _LOYALTY, 1)
        return self._plan(*divmod(int(ranks.argmax()), len(self._yaws)))

    def ranked(self) -> Iterator[Plan]:
        """Yields those that can be done, best first."""
        qualities = self._checked.qualities
        best = qualities.max(axis=0) * (not self._scene.refusal)
        for index in np.argsort(-best, kind="stable")[: np.count_nonzero(best)].tolist():
            yield self._plan(int(qualities[:, index].argmax()), index)

    def _plan(self, row: int, index: int) -> Plan:
        checked, middle = self._checked, self._candidates.middles[index]
        # Half a turn gives the same grasp, so take the one that turns the wrist least.
        about = self._last.yaw if self._last else 0.0
        yaw = about + (self._yaws[index] - about + np.pi / 2) % np.pi - np.pi / 2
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
    shape: ObjectShape, gripper: GraspSettings, slack_m: float, last: Plan | None, is_thorough: bool
) -> GraspCandidates:
    """Keeps those that hold best and are narrowest."""
    yaws = [last.yaw] if last else []
    places, most = (_ALL_PLACES, None) if is_thorough else (_USUAL_PLACES, _USUAL_CANDIDATES)
    sampled = sample_candidates(
        shape.outline, shape.centroid, gripper.finger_width, slack_m, yaws, places
    )
    merits = sampled.holds / np.sqrt(sampled.widths.clip(1e-3))
    merits *= np.where(sampled.widths < gripper.max_opening, 1, 1e-3)
    return sampled.where(np.argsort(-merits, kind="stable")[:most])
