"""Plans several grasps for each object of a settled map."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping import reasons
from evseg_ros.grasping.jaws import JawGrasps
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.situation import Located, Situation
from evseg_ros.grasping.slides import SlideCheck
from evseg_ros.grasping.suction import SuctionGrasps
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.settings import JAWS, GraspSettings

GRASPS_PER_OBJECT = 4

# Two grasps with one tool are alike if they differ by less than this distance and this angle.
_ALIKE_M, _ALIKE_RAD = 0.01, 0.3
# The way in starts this far above the highest measured thing, and has a length in this range.
_HEADROOM_M, _APPROACH_M = 0.03, (0.1, 0.35)


def are_alike(first: Plan, second: Plan) -> bool:
    is_near = math.dist(first.position[:2], second.position[:2]) < _ALIKE_M
    is_parallel = abs(math.sin(first.yaw - second.yaw)) < _ALIKE_RAD
    return first.tool == second.tool and is_near and is_parallel


def approach_length(plan: Plan, scene: SceneMap) -> float:
    heights = scene.obstacles.tops[2, scene.obstacles.is_measured]
    highest = max(np.percentile(np.append(heights, plan.shape.top), 99.5), plan.shape.top)
    rise_m = highest + _HEADROOM_M - plan.position[2]
    return float(np.clip(rise_m / -plan.pose[2, 2], *_APPROACH_M))


def is_in_workspace(place: Array, situation: Situation, settings: GraspSettings) -> bool:
    place = situation.to_target[:3] @ np.append(place, 1)
    return bool(((settings.workspace_min <= place) & (place <= settings.workspace_max)).all())


class ObjectGrasps:
    """`plans` has one object's best few for each tool, and `reason` says why it has none.

    Each has passed the checks that the streamed grasp must pass.
    """

    def __init__(
        self,
        located: Located,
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
        grasps = (
            JawGrasps(shape, scene, settings, is_thorough=True)
            if tool == JAWS
            else SuctionGrasps(shape, scene, settings)
        )
        tried: list[Plan] = []
        for plan in grasps.ranked():
            if not any(are_alike(plan, other) for other in tried):
                tried.append(plan)
                if objection := self._objection_to(plan):
                    self._reasons.append(objection)
                else:
                    yield plan
        if not tried:
            self._reasons.append(grasps.best().reason)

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
        if slides.check(situation.checks.view, {o.shape.id: o.id for o in situation.objects}):
            return reasons.SLID
        return situation.checks.objection_to(plan, settings)
