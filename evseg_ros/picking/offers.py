"""Plans several grasps for each object of a settled map."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from evseg_ros.grasping import reasons
from evseg_ros.grasping.jaws import JawGraspPlanner
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.search import JawGraspSearch
from evseg_ros.grasping.situation import LocatedObject, Situation
from evseg_ros.grasping.slides import SlideGauge, loses_clearance
from evseg_ros.grasping.suction import SuctionGraspPlanner
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.mapping.workspace import Workspace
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


def clear_height(scene: SceneMap) -> float:
    """Returns the height that all but the highest few of the measured obstacles lie below."""
    heights = scene.obstacles.tops[2, scene.obstacles.is_measured]
    return float(np.percentile(heights, TUNING.highest_percentile)) if len(heights) else -math.inf


def approach_length(plan: Plan, clear_m: float) -> float:
    """Returns the length of a way in that starts above the object and the `clear_height`."""
    rise_m = max(clear_m, plan.shape.top) + TUNING.headroom_m - plan.position[2]
    return float(np.clip(rise_m / -plan.pose[2, 2], *TUNING.approach_range_m))


def measure_slides(situation: Situation) -> dict[int, float]:
    """Returns how far each object has slid since the map was made, by its id in the map."""
    scene, checks = situation.scene, situation.checks
    if not (scene and checks):
        return {}
    mask_ids = {located.shape.id: located.id for located in situation.objects}
    return SlideGauge(scene, scene.objects, checks.reference).measure(checks.view, mask_ids)


class ObjectGrasps:
    """One object's best few `plans` for each tool, or the `reason` why it has none.

    Each plan has passed the checks that a published grasp must pass. `slides` comes from
    `measure_slides`.
    """

    def __init__(
        self,
        located: LocatedObject,
        situation: Situation,
        slides: dict[int, float],
        settings: GraspSettings,
        has_failed: Callable[[Plan], bool],
    ) -> None:
        self.located, self._situation, self._settings = located, situation, settings
        self._slides, self._has_failed = slides, has_failed
        self.plans: list[Plan] = []
        self._first_objection = located.objection
        for tool in () if located.objection else settings.tools:
            self.plans += islice(self._usable(tool), GRASPS_PER_OBJECT)

    @cached_property
    def reason(self) -> str:
        """It is found only when it is needed, as that may take a further search."""
        if self.plans:
            return ""
        if self._first_objection:
            return self._first_objection
        assert self._situation.scene
        planner = JawGraspPlanner if self._settings.tools[0] == JAWS else SuctionGraspPlanner
        best = (
            self.located.plan
            or planner(self.located.shape, self._situation.scene, self._settings).best()
        )
        return best.reason or reasons.LOW_SCORE

    def _ranked(self, tool: str) -> Iterator[Plan]:
        shape, scene, settings = self.located.shape, self._situation.scene, self._settings
        assert scene
        if tool != JAWS:
            return SuctionGraspPlanner(shape, scene, settings).ranked()
        if shape.points.size:
            return JawGraspSearch(shape, scene, settings).ranked()
        # A fixed camera measures no edges, which the search would rate its grasps by.
        return JawGraspPlanner(shape, scene, settings, is_thorough=True).ranked()

    def _usable(self, tool: str) -> Iterator[Plan]:
        tried: list[Plan] = []
        for plan in self._ranked(tool):
            if plan.quality < self._settings.min_grasp_score:
                return
            if not any(are_alike(plan, other) for other in tried):
                tried.append(plan)
                if objection := self._objection_to(plan):
                    self._first_objection = self._first_objection or objection
                else:
                    yield plan

    def _objection_to(self, plan: Plan) -> str:
        situation, settings = self._situation, self._settings
        if not Workspace.of(settings, situation.to_target).encloses(plan.position):
            return reasons.OUTSIDE
        if self._has_failed(plan):
            return reasons.FAILED
        if not (situation.checks and situation.scene):
            return ""
        if loses_clearance(plan, situation.scene, self._slides, settings):
            return reasons.SLID
        return situation.checks.objection_to(plan, settings)
