"""Plans several grasps for each object of a settled map."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping import reasons
from evseg_ros.grasping.jaws import JawGraspPlanner
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.situation import LocatedObject, Situation
from evseg_ros.grasping.slides import SlideCheck
from evseg_ros.grasping.suction import SuctionGraspPlanner
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.settings import JAWS, GraspSettings


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated bins."""

    # Two grasps with one tool are alike if they differ by less than this distance and this angle.
    alike_m: float = 0.01
    alike_rad: float = 0.3
    # The way in starts this far above the object, and above this percentile of the measured
    # heights. Its length is clipped to this range.
    headroom_m: float = 0.03
    highest_percentile: float = 99.5
    approach_range_m: tuple[float, float] = (0.1, 0.35)


TUNING = Tuning()
GRASPS_PER_OBJECT = 4


def are_alike(first: Plan, second: Plan) -> bool:
    is_near = math.dist(first.position[:2], second.position[:2]) < TUNING.alike_m
    is_parallel = abs(math.sin(first.yaw - second.yaw)) < TUNING.alike_rad
    return first.tool == second.tool and is_near and is_parallel


class ApproachLengths:
    """Gives the length of the way in for any grasp of one map.

    The way in starts above a percentile of the measured heights and the object's own top. One
    more value moves a percentile by at most one rank, so three of the sorted heights are enough.
    """

    def __init__(self, scene: SceneMap) -> None:
        heights = scene.obstacles.tops[2, scene.obstacles.is_measured]
        rank, self._fraction = divmod(len(heights) * (TUNING.highest_percentile / 100), 1)
        # The added value stands in for the height below the lowest one.
        self._heights = np.sort(np.append(heights, -np.inf))[int(rank) : int(rank) + 3]

    def highest_with(self, top: float) -> float:
        """Returns the height that the way in must clear, for an object with this top."""
        below_and_above = np.sort(np.append(self._heights, top))[1:3]
        return max(float(np.quantile(below_and_above, self._fraction)), top)

    def of(self, plan: Plan) -> float:
        rise_m = self.highest_with(plan.shape.top) + TUNING.headroom_m - plan.position[2]
        return float(np.clip(rise_m / -plan.pose[2, 2], *TUNING.approach_range_m))


def is_in_workspace(place: Array, situation: Situation, settings: GraspSettings) -> bool:
    place = situation.to_target[:3] @ np.append(place, 1)
    return bool(((settings.workspace_min <= place) & (place <= settings.workspace_max)).all())


class ObjectGrasps:
    """One object's best few `plans` for each tool, or the `reason` why it has none.

    Each plan has passed the checks that a published grasp must pass.
    """

    def __init__(
        self,
        located: LocatedObject,
        situation: Situation,
        settings: GraspSettings,
        has_failed: Callable[[Plan], bool],
    ) -> None:
        self.located, self._situation, self._settings = located, situation, settings
        self._has_failed = has_failed
        self.plans: list[Plan] = []
        self._reasons = [located.objection] if located.objection else []
        for tool in () if located.objection else settings.tools:
            self.plans += islice(self._usable(tool), GRASPS_PER_OBJECT)

    @property
    def reason(self) -> str:
        return "" if self.plans else self._reasons[0]

    def _usable(self, tool: str) -> Iterator[Plan]:
        shape, scene, settings = self.located.shape, self._situation.scene, self._settings
        assert scene
        planner = (
            JawGraspPlanner(shape, scene, settings, is_thorough=True)
            if tool == JAWS
            else SuctionGraspPlanner(shape, scene, settings)
        )
        tried: list[Plan] = []
        for plan in planner.ranked():
            if not any(are_alike(plan, other) for other in tried):
                tried.append(plan)
                if objection := self._objection_to(plan):
                    self._reasons.append(objection)
                else:
                    yield plan
        if not tried:
            self._reasons.append(planner.best().reason)

    def _objection_to(self, plan: Plan) -> str:
        situation, settings = self._situation, self._settings
        if plan.quality < settings.min_grasp_score:
            return reasons.LOW_SCORE
        if not is_in_workspace(plan.position, situation, settings):
            return reasons.OUTSIDE
        if self._has_failed(plan):
            return reasons.FAILED
        if not (situation.checks and situation.scene):
            return ""
        slides = SlideCheck(situation.scene, [plan], situation.checks.reference, settings)
        if slides.check(
            situation.checks.view, {located.shape.id: located.id for located in situation.objects}
        ):
            return reasons.SLID
        return situation.checks.objection_to(plan, settings)
