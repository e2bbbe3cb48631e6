"""Holds what one window knows that bears on a planner's request. Another thread may read it."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping import reasons
from evseg_ros.grasping.mask_lookup import MaskLookup
from evseg_ros.grasping.new_masks import meets_mask
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.planned_objects import PlannedObject, is_near_change
from evseg_ros.mapping.mapper import Change
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.scene_map import ObjectShape, SceneMap
from evseg_ros.settings import GraspSettings


class LocatedObject(NamedTuple):
    """An object of the map, with the present id of its mask.

    An `objection` is a reason that rules out every grasp of it. `plan` is the grasp that was
    planned with the map, if there is one.
    """

    id: int
    shape: ObjectShape
    objection: str
    plan: Plan | None = None

    @classmethod
    def of(cls, planned: PlannedObject, now_us: int) -> "LocatedObject":
        objection = planned.objection
        if not objection and planned.seen_us != now_us:
            objection = reasons.NOT_IN_VIEW
        if not objection and planned.motion is SceneMotion.UNKNOWN:
            objection = reasons.UNSETTLED
        return cls(planned.id, planned.plan.shape, objection, planned.plan)


class Checks(NamedTuple):
    """What has happened since the map, which grasps that are planned later are checked against.

    `reference` is the map's view, and `view` is the present one. `new_masks` has the ids of the
    masks that the map was built without.
    """

    reference: MaskLookup
    view: MaskLookup
    changes: tuple[Change, ...]
    new_masks: set[int]

    def objection_to(self, plan: Plan, gripper: GraspSettings) -> str:
        if any(is_near_change(plan, change, gripper) for change in self.changes):
            return reasons.CHANGED
        is_met = self.new_masks and meets_mask(plan, self.view, self.new_masks, gripper)
        return reasons.NEW_MASK if is_met else ""


class Situation(NamedTuple):
    """The state of the map at one window.

    `scan` counts the calls of `start_scan` that have taken effect. A `problem` is a fault of the
    set-up, and `reason` says why a mask has no place in the map.

    `is_settled` is set once the camera rests and waiting would tell no more. There is then a
    `scene` if one was mapped during this rest. `camera` is the camera's pose in the map's frame,
    and `to_target` is the pose of that frame in `target_frame`.
    """

    scan: int = 0
    problem: str = ""
    reason: str = ""
    is_settled: bool = False
    scene: SceneMap | None = None
    objects: tuple[LocatedObject, ...] = ()
    checks: Checks | None = None
    camera: Array = np.eye(4)
    to_target: Array = np.eye(4)
