"""Keeps the planned grasps between maps, and checks them against every window."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping import reasons
from evseg_ros.grasping.collision import reach_of
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.grasping.planner import Plan
from evseg_ros.mapping.lens import Lens
from evseg_ros.mapping.mapper import Change
from evseg_ros.mapping.motion import Motion
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.settings import GraspSettings

# A mask shows an object if it covers this share of it, and their areas are within this factor.
_MIN_COVER, _AREA_FACTOR = 0.6, 1.7
# After this long out of sight, anything may have been put beside an object.
_LONGEST_LAPSE_US = 500_000
# An object whose place has changed is taken to be gone once no mask has shown it for this long.
_GONE_AFTER_US = 100_000
_FORGOTTEN_AFTER_US = 60_000_000
# A change matters if it may lie this close to the gripper, up to this far above the object.
_CHANGE_MARGIN_M, _CHANGE_HEIGHT_M = 0.01, 0.15


class View(NamedTuple):
    """One window's masks, with each one's area in pixels, and the camera that saw them."""

    labels: Array
    areas: dict[int, int]
    lens: Lens
    pose: Array
    focal_scale: float


@dataclass
class PlannedObject:
    """The times are on the sensor's clock, which never steps back within an epoch.

    `id` is that of the mask that last showed it, at `seen_us`. `watched_us` is when its place was
    last in the picture. Once `is_watched` is false, only a new map can make its grasp fresh again.
    It `is_changed` once the picture has changed around it, and `refusal` is its map's.
    `fingers_px` is as in `Grasp`.
    """

    id: int
    plan: Plan
    method: str
    refusal: str
    seen_us: int
    watched_us: int
    motion: Motion
    is_watched: bool = True
    is_changed: bool = False
    is_gone: bool = False
    fingers_px: Array | None = None

    @property
    def reason(self) -> str:
        """Says why it must not be grasped, or is empty."""
        if self.refusal or self.motion is Motion.MOVING:
            return self.refusal or reasons.MOVING
        if self.is_changed:
            return reasons.CHANGED
        return self.plan.reason or (reasons.UNSETTLED if self.motion is Motion.UNKNOWN else "")

    def grasp(self, frame: str, score: float, age_ns: int) -> Grasp:
        plan = self.plan
        cos, sin, (x, y, z) = math.cos(plan.yaw), math.sin(plan.yaw), plan.position.tolist()
        return Grasp(
            id=self.id,
            frame=frame,
            pose=np.array([[-sin, cos, 0, x], [cos, sin, 0, y], [0, 0, -1, z], [0, 0, 0, 1]]),
            top=plan.shape.top,
            depth=plan.shape.top - z,
            width=plan.width,
            opening=plan.opening,
            covariance=plan.covariance,
            score=0.0 if self.reason else score,
            method=self.method,
            age_ns=age_ns,
            reason=self.reason,
            prism=plan.shape.prism,
            fingers_px=self.fingers_px,
        )


class PlannedObjects:
    def __init__(self, gripper: GraspSettings) -> None:
        self.objects: list[PlannedObject] = []
        self._reach_m = reach_of(gripper) + _CHANGE_MARGIN_M

    def replace_with(self, scene: SceneMap, plans: list[Plan], begun_us: int, now_us: int) -> None:
        """Takes the plans of a new map.

        Objects that the map did not see whole are kept, but are no longer offered.
        """
        out_of_view = [
            replace(old, is_watched=False)
            for old in self.objects
            if not (scene.refusal or scene.was_seen(old.plan.shape.samples).all())
            and now_us - old.seen_us < _FORGOTTEN_AFTER_US
        ]
        new = []
        for plan in plans:
            # The whole view of an object from before is a better estimate than a part of it now.
            if plan.quality or not any(_overlap(old.plan, plan) for old in out_of_view):
                before = (old.seen_us for old in self.objects if _overlap(old.plan, plan))
                seen_us = max([begun_us - scene.reference_age_ns // 1000, *before])
                shape, facts = plan.shape, (scene.method, scene.refusal)
                new.append(PlannedObject(shape.id, plan, *facts, seen_us, now_us, shape.motion))
        kept = [old for old in out_of_view if not any(_overlap(old.plan, n.plan) for n in new)]
        self.objects = new + kept

    def note_change(self, change: Change) -> None:
        for planned in self.objects:
            plan, shape = planned.plan, planned.plan.shape
            reach_m = max(self._reach_m, float(np.ptp(shape.outline, axis=0).max()) / 2)
            distances = change.distances(plan.position, shape.bottom, shape.top + _CHANGE_HEIGHT_M)
            if distances.min() < reach_m:
                planned.is_changed = True
                planned.is_gone |= change.is_sure and change.hides(shape.samples.T).mean() > 0.5

    def associate(self, view: View, stamp_us: int) -> list[Plan]:
        """Finds the mask that shows each object, and returns the objects that have gone."""
        if not self.objects:
            return []
        samples = np.array([planned.plan.points_to_project for planned in self.objects])
        seen = np.einsum("ji,njs->ins", view.pose[:3, :3], samples - view.pose[:3, 3:])
        seen[:2] *= view.focal_scale
        pixels = view.lens.pixels(seen.astype(np.float32))
        u, v = np.rint(pixels[:, 2:]).astype(int).transpose(2, 0, 1)
        height, width = view.labels.shape
        is_inside = (u >= 0) & (u < width) & (v >= 0) & (v < height)
        found = view.labels[v * is_inside, u * is_inside] * is_inside
        # An id that covers most of the samples is also their median.
        ids = np.sort(found, axis=1)[:, found.shape[1] // 2]
        covers, shares = (found == ids[:, None]).mean(axis=1), is_inside.mean(axis=1)
        scales = (view.lens.focal_px / seen[2].mean(axis=1).clip(1e-3)) ** 2

        taken = set()
        for index in np.argsort(-covers).tolist():
            planned, mask_id = self.objects[index], int(ids[index])
            is_in_view = bool(shares[index] > _MIN_COVER)
            planned.fingers_px = pixels[index, :2] if is_in_view else None
            planned.is_watched &= stamp_us - planned.watched_us <= _LONGEST_LAPSE_US
            planned.watched_us = stamp_us if is_in_view else planned.watched_us
            expected = planned.plan.shape.sample_area * scales[index] * shares[index]
            ratio = view.areas.get(mask_id, 0) / (expected + 1e-9)
            is_shown = covers[index] >= _MIN_COVER and 1 / _AREA_FACTOR < ratio < _AREA_FACTOR
            if is_shown and mask_id not in taken:
                taken.add(mask_id)
                planned.id = mask_id
                planned.seen_us = stamp_us if planned.is_watched else planned.seen_us
            elif is_in_view and planned.is_changed:
                planned.is_gone |= stamp_us - planned.seen_us > _GONE_AFTER_US
        gone = [planned.plan for planned in self.objects if planned.is_gone]
        # Of two objects under one id, the one that was seen last has it.
        by_age = sorted(self.objects, key=lambda planned: planned.seen_us)
        self.objects = list({p.id: p for p in by_age if not p.is_gone}.values())
        return gone


def _overlap(first: Plan, second: Plan) -> bool:
    return first.shape.covers(second.shape.centroid) or second.shape.covers(first.shape.centroid)
