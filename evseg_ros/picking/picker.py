"""Answers a planner from the pipeline's newest result, and remembers what it has been told."""

import math
from collections import deque
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.grasping import reasons
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.situation import Situation
from evseg_ros.mapping.cameras import USUAL_DISTANCE_M
from evseg_ros.mapping.scene_map import ObjectShape, SceneMap
from evseg_ros.picking.answers import Answer, Offer, ScanAdvice, State
from evseg_ros.picking.contents import Contents
from evseg_ros.picking.offers import (
    ObjectGrasps,
    approach_length,
    are_alike,
    clear_height,
    measure_slides,
)
from evseg_ros.picking.rescans import Refused, Rescans
from evseg_ros.results import Result
from evseg_ros.settings import GraspSettings


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated bins."""

    # Each failure with an object multiplies the scores of its grasps with that tool by this factor.
    failure_factor: float = 0.5
    # Two maps show the same object if its centroid and its top differ by less than this.
    same_object_m: float = 0.012
    # An object is still there if this share of its edges is measured again within this distance.
    same_edges_share: float = 0.4
    same_edge_m: float = 0.004


TUNING = Tuning()
REMEMBERED_OFFERS = 5000

_MOVING = "the camera has not come to rest, or its map is not yet built"
_NOTHING_THERE = "nothing is left in the workspace"
_PARTLY_SEEN = "nothing is in view, but a part of the workspace has not been seen"
_TOO_DARK = "nothing is in view, but it is too dark to be sure: add light"
_UNEXPLAINED = "something seems to be there, but it has no mask or no measured shape"
# Another scan may remove these reasons. The others are facts about the object or its neighbours.
_MENDED_BY_SCAN = {
    *(reasons.UNMEASURED, reasons.UNSEEN, reasons.CROPPED, reasons.CHANGED, reasons.SLID),
    *(reasons.MOVING, reasons.UNSETTLED, reasons.NEW_MASK, reasons.NOT_IN_VIEW, _UNEXPLAINED),
}


class _Offered(NamedTuple):
    """An offered plan. `edges` has (3, N) measured points on the upper half of its object."""

    plan: Plan
    edges: Array


class Picker:
    """Answers a planner's requests. One thread at a time may use it, such as the planner's."""

    def __init__(self, settings: GraspSettings) -> None:
        self._settings, self._numbers = settings, count(1)
        self._offered: dict[str, _Offered] = {}
        self._failed: deque[Plan] = deque(maxlen=REMEMBERED_OFFERS)
        # From close by the rim may be out of view, so a close-up is safe only in a given bin.
        self._rescans = Rescans(has_close_ups=settings.bin_height > 0)
        # These places of the bin's floor have not been seen since anything was last in view.
        self._unseen: Array | None = None

    def answer(self, result: Result, object_id: int = 0, class_name: str = "") -> Answer:
        """Offers grasps for any object, or only for the one with this id or those of this class."""
        situation, scene = result.situation, result.situation.scene
        if situation.problem or not situation.is_settled:
            state = State.FAULT if situation.problem else State.UNSETTLED
            return Answer(state, situation.problem or _MOVING)
        if not scene or scene.refusal:
            reason = scene.refusal if scene else situation.reason
            return Answer(State.SCAN, reason, advice=_advice(situation, _aim(situation)))

        contents = Contents(situation, self._settings)
        names = {found.id: found.class_name for found in result.objects}
        present = [located for located in situation.objects if contents.holds(located)]
        slides = measure_slides(situation)
        grasps = [
            ObjectGrasps(located, situation, slides, self._settings, self._has_failed)
            for located in present
            if object_id in (0, located.id) and class_name in ("", names.get(located.id))
        ]
        if offers := self._offers(grasps, situation, names):
            self._rescans.clear()
            self._unseen = None
            return Answer(State.READY, offers=offers)
        refused = [
            (object_grasps.located.shape.top_centre, object_grasps.reason)
            for object_grasps in grasps
        ]
        unexplained = [] if refused else contents.unexplained()
        if not (present or unexplained):
            return self._answer_nothing(situation, scene, contents)
        self._unseen = None
        is_masked = any(
            object_id in (0, mask_id) and class_name in ("", name)
            for mask_id, name in names.items()
        )
        if is_masked or not (object_id or class_name):
            refused += [(place, _UNEXPLAINED) for place in unexplained]
        if not refused:
            wanted = f"the id {object_id}" if object_id else f"the class {class_name!r}"
            return Answer(State.NOT_FOUND, f"no object in the workspace has {wanted}")
        things = [Refused(place, reason, reason in _MENDED_BY_SCAN) for place, reason in refused]
        if not (object_id or class_name):
            things = self._rescans.with_those_out_of_view(scene, things)
        return self._answer_refused(situation, scene, things)

    def report_failure(self, offer_id: str) -> None:
        """Keeps that grasp and similar ones from being offered while the object lies as it did."""
        self._failed.append(self._look_up(offer_id).plan)

    def is_gone(self, offer_id: str, result: Result) -> bool | None:
        """Says whether the offer's object has left its place. None means that a scan must tell."""
        (plan, edges), situation = self._look_up(offer_id), result.situation
        scene = situation.scene
        if not scene or scene.refusal or not scene.was_seen(plan.shape.samples).all():
            return None
        if situation.checks and situation.checks.objection_to(plan, self._settings):
            return None
        if any(_is_same(plan.shape, located.shape) for located in situation.objects):
            return False
        # The segmenter may now miss the object, or merge it with a neighbour.
        near = scene.points[:, (np.abs(scene.points.T - plan.position) < 0.2).all(axis=1)]
        gaps = np.linalg.norm(edges[..., None] - near[:, None], axis=0).min(axis=1, initial=1)
        return bool((gaps < TUNING.same_edge_m).sum() <= TUNING.same_edges_share * len(gaps))

    def _look_up(self, offer_id: str) -> _Offered:
        if offer_id not in self._offered:
            raise EvsegError(
                f"{offer_id[:40]!r} is not the id of one of the last {REMEMBERED_OFFERS} grasps "
                "that were offered"
            )
        return self._offered[offer_id]

    def _failures_of(self, shape: ObjectShape) -> list[Plan]:
        return [plan for plan in self._failed if _is_same(plan.shape, shape)]

    def _has_failed(self, plan: Plan) -> bool:
        # Masks differ between scans, so the place alone must be enough to recognise a grasp.
        return any(
            are_alike(plan, failed)
            and (
                abs(plan.position[2] - failed.position[2]) < TUNING.same_object_m
                or _is_same(plan.shape, failed.shape)
            )
            for failed in self._failed
        )

    def _offers(
        self, grasps: list[ObjectGrasps], situation: Situation, names: dict[int, str]
    ) -> tuple[Offer, ...]:
        offers, scene = [], situation.scene
        assert scene
        clear_m = clear_height(scene)
        for object_grasps in grasps:
            shape, object_id = object_grasps.located.shape, object_grasps.located.id
            failed_tools = [plan.tool for plan in self._failures_of(shape)]
            is_upper = scene.points[2] > (shape.bottom + shape.top) / 2
            edges = scene.points[:, (scene.owners == shape.id) & is_upper]
            edges = edges[:, :: edges.shape[1] // 50 + 1].copy()
            for plan in object_grasps.plans:
                share = TUNING.failure_factor ** failed_tools.count(plan.tool)
                offer_id, pose = f"{plan.tool}-{object_id}-{next(self._numbers)}", plan.pose.copy()
                pose[:3, 3] -= self._settings.offset_of(plan.tool) * pose[:3, 2]
                self._offered[offer_id] = _Offered(plan, edges)
                offer = Offer(
                    id=offer_id,
                    object_id=object_id,
                    class_name=names.get(object_id, ""),
                    tool=plan.tool,
                    pose=situation.to_target @ pose,
                    opening=plan.opening,
                    width=plan.width,
                    score=share * plan.quality,
                    approach_m=approach_length(plan, clear_m),
                )
                offers.append(offer)
        while len(self._offered) > REMEMBERED_OFFERS:
            del self._offered[next(iter(self._offered))]
        return tuple(sorted(offers, key=lambda offer: -offer.score))

    def _answer_refused(
        self, situation: Situation, scene: SceneMap, refused: list[Refused]
    ) -> Answer:
        """Answers when nothing can be taken."""
        summary = reasons.summarise([thing.reason for thing in refused])
        if not (rescan := self._rescans.choose(scene, refused)):
            return Answer(State.BLOCKED, summary)
        advice = _advice(situation, rescan.target.place)._replace(is_close_up=rescan.is_close_up)
        if rescan.target.needs_scan:
            return Answer(State.SCAN, rescan.target.reason, advice=advice)
        return Answer(State.BLOCKED, summary, advice=advice)

    def _answer_nothing(self, situation: Situation, scene: SceneMap, contents: Contents) -> Answer:
        if contents.is_too_dark():
            return Answer(State.SCAN, _TOO_DARK)
        unseen = contents.floor_grid() if self._unseen is None else self._unseen
        self._unseen = unseen = unseen[:, ~scene.was_seen(unseen)]
        if unseen.size:
            return Answer(State.SCAN, _PARTLY_SEEN, advice=_advice(situation, unseen.mean(axis=1)))
        self._failed.clear()
        self._rescans.clear()
        self._unseen = None
        return Answer(State.EMPTY, _NOTHING_THERE)


def _is_same(first: ObjectShape, second: ObjectShape) -> bool:
    is_level = abs(first.top - second.top) < TUNING.same_object_m
    return is_level and math.dist(first.centroid, second.centroid) < TUNING.same_object_m


def _aim(situation: Situation) -> Array:
    """Returns the point that the camera looks at, at the usual distance."""
    return np.asarray(situation.camera[:3, 3] + USUAL_DISTANCE_M * situation.camera[:3, 2])


def _advice(situation: Situation, target: Array) -> ScanAdvice:
    """Advises a scan across the last one, as edges along that one could not be measured."""
    direction = np.array([1.0, 0, 0])
    if situation.scene and len(origins := situation.scene.views.origins) > 1:
        direction[:2] = np.linalg.eigh(np.cov(origins[:, :2].T))[1][:, 0]
    to_target = situation.to_target[:3]
    return ScanAdvice(to_target @ np.append(target, 1), to_target[:, :3] @ direction)
