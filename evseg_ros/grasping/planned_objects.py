"""Keeps the planned grasps between maps, and checks them against every window."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping import reasons
from evseg_ros.grasping.collision import palm_radius
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.grasping.mask_lookup import MaskLookup
from evseg_ros.grasping.new_masks import meets_mask
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.slides import SlideCheck
from evseg_ros.mapping.mapper import Change
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.settings import GraspSettings


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # A mask shows an object if it covers this share of it, and their areas are within this factor.
    min_cover_share: float = 0.6
    max_area_factor: float = 1.7
    # After this long out of view, anything may have been put beside an object.
    max_out_of_view_us: int = 500_000
    # An object whose place has changed is taken to be gone once no mask has shown it for this long.
    gone_after_us: int = 100_000
    # Two maps of a still object agree on its top to within this, beyond their own uncertainties.
    same_top_m: float = 0.012
    # A change matters if it may lie this close to the gripper, up to this far above the object.
    change_margin_m: float = 0.01
    change_height_m: float = 0.15


TUNING = Tuning()
# An object that has not been seen for this long is dropped with the next map.
_FORGOTTEN_AFTER_US = 60_000_000


class Observation(NamedTuple):
    """What a `view` shows where an object should be.

    The mask `mask_id` covers the share `cover` of the object, and `is_shown` says that it fits the
    object. `fingers_px` is as in `Grasp`, and so is None if the object is out of view.
    """

    view: MaskLookup
    mask_id: int
    cover: float
    is_shown: bool
    fingers_px: Array | None


@dataclass
class PlannedObject:
    """An object of the map, with its planned grasp and what later windows have shown of it.

    `id` is the id of the mask that last showed it, at `seen_us`. `watched_us` is when its place was
    last in the picture. Both times are on the sensor's clock, which never steps back within an
    epoch. `method` and `refusal` are those of its map.

    Once `is_watched` is false, only a new map can make its grasp fresh again. `is_changed` is set
    once the picture has changed around it. `has_slid` is set while it or a neighbour lies further
    off than its grasp's clearance allows. `meets_new_mask` is set once a mask that its map did not
    have has been in the gripper's way.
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
    observation: Observation | None = None

    @property
    def objection(self) -> str:
        """The reason why no grasp of this object may be carried out, or an empty string."""
        if self.refusal or self.motion is SceneMotion.MOVING:
            return self.refusal or reasons.MOVING
        return reasons.CHANGED if self.is_changed else ""

    @property
    def reason(self) -> str:
        """The reason why its planned grasp must not be carried out, or an empty string."""
        if self.objection or self.has_slid:
            return self.objection or reasons.SLID
        if self.meets_new_mask:
            return reasons.NEW_MASK
        return self.plan.reason or (reasons.UNSETTLED if self.motion is SceneMotion.UNKNOWN else "")

    def may_have_moved_in(self, plan: Plan) -> bool:
        """Says whether the object of a newer map's plan may have moved during that map's scan.

        If an object slides in only some of the keyframes, stereo takes it for a still thing at
        another height.
        """
        old, new = self.plan.shape, plan.shape
        if not (self.id == new.id and self.plan.quality):
            return False
        allowed_m = TUNING.same_top_m + 2 * math.hypot(old.top_sigma, new.top_sigma)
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
            fingers_px=self.observation.fingers_px if self.observation else None,
        )


class PlannedObjects:
    def __init__(self, gripper: GraspSettings) -> None:
        self.objects: list[PlannedObject] = []
        self._gripper = gripper
        self._mapped_ids: Collection[int] = ()
        self._slides: SlideCheck | None = None
        self._checked: MaskLookup | None = None

    @property
    def watched(self) -> list[PlannedObject]:
        """The objects that have stayed in view since their map."""
        return [planned for planned in self.objects if planned.is_watched]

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
            # An earlier view of a whole object is a better estimate than a view of a part now.
            if plan.quality or not any(_overlap(old.plan, plan) for old in out_of_view):
                before = [old for old in self.objects if _overlap(old.plan, plan)]
                reference_us = begun_us - scene.reference_age_ns // 1000
                seen_us = max([reference_us, *(old.seen_us for old in before)])
                motion = plan.shape.motion
                if motion is SceneMotion.STILL and any(
                    old.may_have_moved_in(plan) for old in self.objects
                ):
                    motion = SceneMotion.UNKNOWN
                new.append(
                    PlannedObject(
                        plan.shape.id, plan, scene.method, scene.refusal, seen_us, now_us, motion
                    )
                )
        kept = [
            old for old in out_of_view if not any(_overlap(old.plan, newer.plan) for newer in new)
        ]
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
        observations = [
            planned.observation
            for planned in self.objects
            if planned.observation and planned.observation.view is view
        ]
        if len(observations) < len(self.objects):
            observations = _observe([planned.plan for planned in self.objects], view, areas)
        taken = set()
        pairs = zip(self.objects, observations, strict=True)
        for planned, observation in sorted(pairs, key=lambda pair: -pair[1].cover):
            planned.observation, is_in_view = observation, observation.fingers_px is not None
            planned.is_watched &= stamp_us - planned.watched_us <= TUNING.max_out_of_view_us
            planned.watched_us = stamp_us if is_in_view else planned.watched_us
            if observation.is_shown and observation.mask_id not in taken:
                taken.add(observation.mask_id)
                planned.id = observation.mask_id
                planned.seen_us = stamp_us if planned.is_watched else planned.seen_us
            elif is_in_view and planned.is_changed:
                planned.is_gone |= stamp_us - planned.seen_us > TUNING.gone_after_us
        gone = [planned.plan for planned in self.objects if planned.is_gone]
        # If two objects have the same id, only the one that was seen last is kept.
        by_age = sorted(self.objects, key=lambda planned: planned.seen_us)
        self.objects = list(
            {planned.id: planned for planned in by_age if not planned.is_gone}.values()
        )
        return gone

    def withdraw_slid(self, view: MaskLookup) -> bool:
        """Withdraws the grasps whose clearance is used up, and says whether any is newly so.

        Call it after `associate`.
        """
        if not self._slides or view is self._checked:
            return False
        self._checked = view
        watched = {planned.plan.shape.id: planned for planned in self.watched}
        mask_ids = {object_id: planned.id for object_id, planned in watched.items()}
        unsafe, has_withdrawn = self._slides.check(view, mask_ids), False
        for object_id, planned in watched.items():
            has_withdrawn |= object_id in unsafe and not planned.has_slid
            planned.has_slid = object_id in unsafe
        return has_withdrawn

    def unmapped(self, mask_ids: Iterable[int]) -> set[int]:
        """Returns those of the masks that the map was built without."""
        known = {*self._mapped_ids, *(planned.id for planned in self.watched)}
        return set(mask_ids) - known

    def withdraw_beside_new_masks(self, view: MaskLookup, mask_ids: Iterable[int]) -> bool:
        """Withdraws the grasps that a new mask is in the way of, and says whether there were any.

        Call it after `associate`.
        """
        new, has_withdrawn = self.unmapped(mask_ids), False
        for planned in self.objects if new else ():
            is_offered = planned.plan.quality and not planned.meets_new_mask
            if is_offered and meets_mask(planned.plan, view, new, self._gripper):
                planned.meets_new_mask = has_withdrawn = True
        return has_withdrawn


def is_near_change(plan: Plan, change: Change, gripper: GraspSettings) -> bool:
    """Says whether the change may lie on the plan's object, or in the gripper's way."""
    shape, radius_m = plan.shape, palm_radius(plan.envelope(gripper)) + TUNING.change_margin_m
    radius_m = max(radius_m, float(np.ptp(shape.outline, axis=0).max()) / 2)
    distances = change.distances(plan.position, shape.bottom, shape.top + TUNING.change_height_m)
    return bool(distances.min() < radius_m)


def _observe(plans: list[Plan], view: MaskLookup, areas: dict[int, int]) -> list[Observation]:
    samples = np.concatenate([plan.points_to_project for plan in plans], axis=1)
    seen = view.in_camera(samples.reshape(3, len(plans), -1))
    pixels = view.lens.pixels(seen)
    found, is_inside = view.read(pixels[:, 2:])
    # An id that covers most of the samples is also their median.
    count = found.shape[1]
    ids = np.sort(found, axis=1)[:, count // 2]
    sums = (found == ids[:, None], is_inside, seen[2])
    columns = (part.tolist() for part in (ids, *(part.sum(axis=1) for part in sums)))

    observations = []
    for plan, fingers_px, mask_id, covered, inside, depths_m in zip(
        plans, pixels[:, :2], *columns, strict=True
    ):
        cover, share = covered / count, inside / count
        scale = view.lens.focal_px / max(depths_m / seen.shape[2], 1e-3)
        ratio = areas.get(mask_id, 0) / (plan.shape.sample_area * scale**2 * share + 1e-9)
        is_shown = (
            cover >= TUNING.min_cover_share
            and 1 / TUNING.max_area_factor < ratio < TUNING.max_area_factor
        )
        in_view = fingers_px if share > TUNING.min_cover_share else None
        observations.append(Observation(view, mask_id, cover, is_shown, in_view))
    return observations


def _overlap(first: Plan, second: Plan) -> bool:
    return first.shape.covers(second.shape.centroid) or second.shape.covers(first.shape.centroid)
