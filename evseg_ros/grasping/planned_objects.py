"""Keeps the planned grasps between maps, and checks them against every window."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping import reasons
from evseg_ros.grasping.collision import reach_of
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.grasping.mask_lookup import MaskLookup
from evseg_ros.grasping.new_masks import meets_mask
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.slides import SlideCheck
from evseg_ros.mapping.mapper import Change
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.settings import GraspSettings

# A mask shows an object if it covers this share of it, and their areas are within this factor.
_MIN_COVER, _AREA_FACTOR = 0.6, 1.7
# After this long out of sight, anything may have been put beside an object.
_LONGEST_LAPSE_US = 500_000
# An object whose place has changed is taken to be gone once no mask has shown it for this long.
_GONE_AFTER_US = 100_000
_FORGOTTEN_AFTER_US = 60_000_000
# Two maps of a still object agree on its top to within this, beyond their own uncertainties.
_SAME_TOP_M = 0.012
# A change matters if it may lie this close to the gripper, up to this far above the object.
_CHANGE_MARGIN_M, _CHANGE_HEIGHT_M = 0.01, 0.15


class Observation(NamedTuple):
    """What a `view` has where an object should be.

    The mask `mask_id` has this `cover` of it, and `is_shown` says that it fits the object.
    `fingers_px` is as in `Grasp`, and so is None if the object is out of view.
    """

    view: MaskLookup
    mask_id: int
    cover: float
    is_shown: bool
    fingers_px: Array | None


@dataclass
class PlannedObject:
    """The times are on the sensor's clock, which never steps back within an epoch.

    `id` is that of the mask that last showed it, at `seen_us`. `watched_us` is when its place was
    last in the picture. Once `is_watched` is false, only a new map can make its grasp fresh again.
    It `is_changed` once the picture has changed around it, and `refusal` is its map's.
    It `has_slid` while it or a neighbour lies further off than its grasp's clearance allows.
    It `meets_new_mask` once a mask that its map did not have has been in the gripper's way.
    """

    id: int
    plan: Plan
    method: str
    refusal: str
    seen_us: int
    watched_us: int
    motion: SceneMotion
    is_watched: bool = True
    is_changed: bool = False
    has_slid: bool = False
    meets_new_mask: bool = False
    is_gone: bool = False
    sighting: Observation | None = None

    @property
    def objection(self) -> str:
        """Says why no grasp of it at all may be carried out, or is empty."""
        if self.refusal or self.motion is SceneMotion.MOVING:
            return self.refusal or reasons.MOVING
        return reasons.CHANGED if self.is_changed else ""

    @property
    def reason(self) -> str:
        """Says why its planned grasp must not be carried out, or is empty."""
        if self.objection or self.has_slid:
            return self.objection or reasons.SLID
        if self.meets_new_mask:
            return reasons.NEW_MASK
        return self.plan.reason or (reasons.UNSETTLED if self.motion is SceneMotion.UNKNOWN else "")

    def casts_doubt_on(self, plan: Plan) -> bool:
        """Says whether the object of a newer map's plan may have moved during that map's scan.

        Stereo takes a slide in only some of the keyframes for a still thing at another height.
        """
        old, new = self.plan.shape, plan.shape
        if not (self.id == new.id and self.plan.quality):
            return False
        allowed_m = _SAME_TOP_M + 2 * math.hypot(old.top_sigma, new.top_sigma)
        return self.has_slid or abs(new.top - old.top) > allowed_m

    def grasp(self, frame: str, score: float, age_ns: int) -> Grasp:
        reason = self.reason
        return self.plan.grasp(
            self.id,
            frame,
            self.method,
            score=0.0 if reason else score,
            age_ns=age_ns,
            reason=reason,
            fingers_px=self.sighting.fingers_px if self.sighting else None,
        )


class PlannedObjects:
    def __init__(self, gripper: GraspSettings) -> None:
        self.objects: list[PlannedObject] = []
        self._gripper = gripper
        self._mapped_ids: Collection[int] = ()
        self._slides: SlideCheck | None = None
        self._checked: MaskLookup | None = None

    def replace_with(
        self,
        scene: SceneMap,
        plans: list[Plan],
        slides: SlideCheck,
        mask_ids: Collection[int],
        begun_us: int,
        now_us: int,
    ) -> None:
        """Takes the plans of a new map, and the ids of the masks that it was built with.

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
                before = [old for old in self.objects if _overlap(old.plan, plan)]
                reference_us = begun_us - scene.reference_age_ns // 1000
                seen_us = max([reference_us, *(old.seen_us for old in before)])
                motion = plan.shape.motion
                if motion is SceneMotion.STILL and any(
                    old.casts_doubt_on(plan) for old in self.objects
                ):
                    motion = SceneMotion.UNKNOWN
                facts = scene.method, scene.refusal, seen_us, now_us, motion
                new.append(PlannedObject(plan.shape.id, plan, *facts))
        kept = [old for old in out_of_view if not any(_overlap(old.plan, n.plan) for n in new)]
        self.objects, self._slides, self._checked = new + kept, slides, None
        self._mapped_ids = mask_ids

    def note_change(self, change: Change) -> None:
        for planned in self.objects:
            shape = planned.plan.shape
            if is_near_change(planned.plan, change, self._gripper):
                planned.is_changed = True
                planned.is_gone |= change.is_sure and change.hides(shape.samples.T).mean() > 0.5

    def associate(self, view: MaskLookup, areas: dict[int, int], stamp_us: int) -> list[Plan]:
        """Finds the mask that shows each object, and returns the objects that have gone.

        `areas` has each mask's number of pixels.
        """
        sightings = [p.sighting for p in self.objects if p.sighting and p.sighting.view is view]
        if len(sightings) < len(self.objects):
            sightings = _sightings([planned.plan for planned in self.objects], view, areas)
        taken = set()
        pairs = zip(self.objects, sightings, strict=True)
        for planned, sighting in sorted(pairs, key=lambda pair: -pair[1].cover):
            planned.sighting, is_in_view = sighting, sighting.fingers_px is not None
            planned.is_watched &= stamp_us - planned.watched_us <= _LONGEST_LAPSE_US
            planned.watched_us = stamp_us if is_in_view else planned.watched_us
            if sighting.is_shown and sighting.mask_id not in taken:
                taken.add(sighting.mask_id)
                planned.id = sighting.mask_id
                planned.seen_us = stamp_us if planned.is_watched else planned.seen_us
            elif is_in_view and planned.is_changed:
                planned.is_gone |= stamp_us - planned.seen_us > _GONE_AFTER_US
        gone = [planned.plan for planned in self.objects if planned.is_gone]
        # Of two objects under one id, the one that was seen last has it.
        by_age = sorted(self.objects, key=lambda planned: planned.seen_us)
        self.objects = list({p.id: p for p in by_age if not p.is_gone}.values())
        return gone

    def withdraw_slid(self, view: MaskLookup) -> bool:
        """Follows `associate`, and says whether it withdrew a grasp whose clearance is used up."""
        if not self._slides or view is self._checked:
            return False
        self._checked = view
        watched = {p.plan.shape.id: p for p in self.objects if p.is_watched}
        mask_ids = {object_id: planned.id for object_id, planned in watched.items()}
        unsafe, is_news = self._slides.check(view, mask_ids), False
        for object_id, planned in watched.items():
            is_news |= object_id in unsafe and not planned.has_slid
            planned.has_slid = object_id in unsafe
        return is_news

    def unmapped(self, mask_ids: Iterable[int]) -> set[int]:
        """Returns those of the masks that the map was built without."""
        known = {*self._mapped_ids, *(planned.id for planned in self.objects if planned.is_watched)}
        return set(mask_ids) - known

    def withdraw_beside_new_masks(self, view: MaskLookup, mask_ids: Iterable[int]) -> bool:
        """Follows `associate`, and says whether it withdrew a grasp."""
        new, is_news = self.unmapped(mask_ids), False
        for planned in self.objects if new else ():
            is_open = planned.plan.quality and not planned.meets_new_mask
            if is_open and meets_mask(planned.plan, view, new, self._gripper):
                planned.meets_new_mask = is_news = True
        return is_news


def is_near_change(plan: Plan, change: Change, gripper: GraspSettings) -> bool:
    shape, reach_m = plan.shape, reach_of(plan.envelope(gripper)) + _CHANGE_MARGIN_M
    reach_m = max(reach_m, float(np.ptp(shape.outline, axis=0).max()) / 2)
    distances = change.distances(plan.position, shape.bottom, shape.top + _CHANGE_HEIGHT_M)
    return bool(distances.min() < reach_m)


def _sightings(plans: list[Plan], view: MaskLookup, areas: dict[int, int]) -> list[Observation]:
    samples = np.concatenate([plan.points_to_project for plan in plans], axis=1)
    seen = view.in_camera(samples.reshape(3, len(plans), -1))
    pixels = view.lens.pixels(seen)
    found, is_inside = view.read(pixels[:, 2:])
    # An id that covers most of the samples is also their median.
    count = found.shape[1]
    ids = np.sort(found, axis=1)[:, count // 2]
    sums = (found == ids[:, None], is_inside, seen[2])
    columns = (part.tolist() for part in (ids, *(part.sum(axis=1) for part in sums)))

    sightings = []
    for plan, fingers_px, mask_id, covered, inside, depths_m in zip(
        plans, pixels[:, :2], *columns, strict=True
    ):
        cover, share = covered / count, inside / count
        scale = view.lens.focal_px / max(depths_m / seen.shape[2], 1e-3)
        ratio = areas.get(mask_id, 0) / (plan.shape.sample_area * scale**2 * share + 1e-9)
        is_shown = cover >= _MIN_COVER and 1 / _AREA_FACTOR < ratio < _AREA_FACTOR
        in_view = fingers_px if share > _MIN_COVER else None
        sightings.append(Observation(view, mask_id, cover, is_shown, in_view))
    return sightings


def _overlap(first: Plan, second: Plan) -> bool:
    return first.shape.covers(second.shape.centroid) or second.shape.covers(first.shape.centroid)
