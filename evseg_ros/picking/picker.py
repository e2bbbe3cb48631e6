"""Answers a planner from the pipeline's newest result, and remembers what it has been told."""

import math
from collections import deque
from itertools import count
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.grasping import reasons
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.situation import Situation
from evseg_ros.mapping.scene_map import ObjectShape, SceneMap
from evseg_ros.picking.answers import Answer, Offer, ScanAdvice, State
from evseg_ros.picking.contents import Contents
from evseg_ros.picking.offers import ObjectGrasps, approach_length, are_alike
from evseg_ros.results import Result
from evseg_ros.settings import GraspSettings

REMEMBERED_OFFERS = 5000

_MOVING = "the camera has not come to rest, or its map is not yet built"
_NOTHING_THERE = "nothing is left in the workspace"
_PARTLY_SEEN = "nothing is in view, but a part of the workspace has not been seen"
_TOO_DARK = "nothing is in view, but it is too dark to be sure: add light"
_UNEXPLAINED = "something seems to be there, but it has no mask or no measured shape"
# Another scan may mend these. The others are facts about the object or its neighbours.
_MENDED_BY_SCAN = {
    *(reasons.UNMEASURED, reasons.UNSEEN, reasons.CROPPED, reasons.CHANGED, reasons.SLID),
    *(reasons.MOVING, reasons.UNSETTLED, reasons.NEW_MASK, reasons.NOT_IN_VIEW, _UNEXPLAINED),
}
# Each failure with an object lowers the scores of its other grasps with that tool by this factor.
_AFTER_FAILURE = 0.5
# One scan serves all that lies this near to its target.
_SERVED_M = 0.07
# Two maps show the same object if its middle and its top differ by less than this.
_SAME_M = 0.012
# An object is still there if this share of its edges is measured again, this near.
_SAME_EDGES_SHARE, _SAME_EDGE_M = 0.4, 0.004
_USUAL_DISTANCE_M = 0.6


class _Offered(NamedTuple):
    """`edges` has (3, N) measured points of the plan's object."""

    plan: Plan
    edges: Array


class Picker:
    """Use it from one thread at a time. That need not be the pipeline's."""

    def __init__(self, settings: GraspSettings) -> None:
        self._settings, self._numbers = settings, count(1)
        self._offered: dict[str, _Offered] = {}
        self._failed: deque[Plan] = deque(maxlen=REMEMBERED_OFFERS)
        # Since the last grasp was offered, scans were advised at these places, and then made.
        self._scanned: list[Array] = []
        self._advised: tuple[SceneMap, Array] | None = None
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
        if self._advised and self._advised[0] is not scene:
            self._scanned, self._advised = [*self._scanned, self._advised[1]], None

        contents = Contents(situation, self._settings)
        names = {found.id: found.class_name for found in result.objects}
        present = [located for located in situation.objects if contents.holds(located)]
        grasps = [
            ObjectGrasps(located, situation, self._settings, self._has_failed)
            for located in present
            if object_id in (0, located.id) and class_name in ("", names.get(located.id))
        ]
        if offers := self._offers(grasps, situation, names):
            self._scanned, self._advised, self._unseen = [], None, None
            return Answer(State.READY, offers=offers)
        refused = [(_top_of(each.located.shape), each.reason) for each in grasps]
        unexplained = [] if refused else contents.unexplained()
        if not (present or unexplained):
            return self._answer_nothing(situation, scene, contents)
        self._unseen = None
        is_masked = any(object_id in (0, n) and class_name in ("", c) for n, c in names.items())
        if is_masked or not (object_id or class_name):
            refused += [(place, _UNEXPLAINED) for place in unexplained]
        if not refused:
            wanted = f"the id {object_id}" if object_id else f"the class {class_name!r}"
            return Answer(State.NOT_FOUND, f"no object in the workspace has {wanted}")
        return self._answer_refused(situation, scene, refused)

    def report_failure(self, offer_id: str) -> None:
        """That grasp and those like it are not offered again while the object lies as it did."""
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
        return bool((gaps < _SAME_EDGE_M).sum() <= _SAME_EDGES_SHARE * len(gaps))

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
        # Masks differ between scans, so the place alone must be enough to know a grasp again.
        return any(
            are_alike(plan, failed)
            and (
                abs(plan.position[2] - failed.position[2]) < _SAME_M
                or _is_same(plan.shape, failed.shape)
            )
            for failed in self._failed
        )

    def _offers(
        self, grasps: list[ObjectGrasps], situation: Situation, names: dict[int, str]
    ) -> tuple[Offer, ...]:
        offers, scene = [], situation.scene
        assert scene
        for each in grasps:
            shape, object_id = each.located.shape, each.located.id
            failed_tools = [plan.tool for plan in self._failures_of(shape)]
            is_upper = scene.points[2] > (shape.bottom + shape.top) / 2
            edges = scene.points[:, (scene.owners == shape.id) & is_upper]
            edges = edges[:, :: edges.shape[1] // 50 + 1].copy()
            for plan in each.plans:
                share = _AFTER_FAILURE ** failed_tools.count(plan.tool)
                offer_id, pose = f"{plan.tool}-{object_id}-{next(self._numbers)}", plan.pose.copy()
                pose[:3, 3] -= self._settings.offset_of(plan.tool) * pose[:3, 2]
                self._offered[offer_id] = _Offered(plan, edges)
                what = offer_id, object_id, names.get(object_id, ""), plan.tool
                how = plan.opening, plan.width, share * plan.quality, approach_length(plan, scene)
                offers.append(Offer(*what, situation.to_target @ pose, *how))
        while len(self._offered) > REMEMBERED_OFFERS:
            del self._offered[next(iter(self._offered))]
        return tuple(sorted(offers, key=lambda offer: -offer.score))

    def _answer_refused(
        self, situation: Situation, scene: SceneMap, refused: list[tuple[Array, str]]
    ) -> Answer:
        """`refused` has the place of each thing that cannot be taken, and why not."""
        fresh = [
            (place, reason)
            for place, reason in refused
            if all(math.dist(place[:2], done[:2]) > _SERVED_M for done in self._scanned)
        ]
        summary = reasons.summarise([reason for _, reason in refused])
        if not fresh:
            return Answer(State.BLOCKED, summary)
        place, reason = max(fresh, key=lambda pair: (pair[1] in _MENDED_BY_SCAN, pair[0][2]))
        self._advised = scene, place
        # From close by, the rim may be out of view, so only a bin that was given is safe.
        advice = _advice(situation, place)._replace(is_close_up=self._settings.bin_height > 0)
        if reason in _MENDED_BY_SCAN:
            return Answer(State.SCAN, reason, advice=advice)
        return Answer(State.BLOCKED, summary, advice=advice)

    def _answer_nothing(self, situation: Situation, scene: SceneMap, contents: Contents) -> Answer:
        if contents.is_too_dark():
            return Answer(State.SCAN, _TOO_DARK)
        unseen = contents.floor_grid() if self._unseen is None else self._unseen
        self._unseen = unseen = unseen[:, ~scene.was_seen(unseen)]
        if unseen.size:
            return Answer(State.SCAN, _PARTLY_SEEN, advice=_advice(situation, unseen.mean(axis=1)))
        self._failed.clear()
        self._scanned, self._advised, self._unseen = [], None, None
        return Answer(State.EMPTY, _NOTHING_THERE)


def _top_of(shape: ObjectShape) -> Array:
    return np.append(shape.centroid, shape.top)


def _is_same(first: ObjectShape, second: ObjectShape) -> bool:
    is_level = abs(first.top - second.top) < _SAME_M
    return is_level and math.dist(first.centroid, second.centroid) < _SAME_M


def _aim(situation: Situation) -> Array:
    """The point that the camera looks at."""
    return np.asarray(situation.camera[:3, 3] + _USUAL_DISTANCE_M * situation.camera[:3, 2])


def _advice(situation: Situation, target: Array) -> ScanAdvice:
    """The direction is across the last scan's, as edges along that could not be measured."""
    direction = np.array([1.0, 0, 0])
    if situation.scene and len(origins := situation.scene.views.origins) > 1:
        direction[:2] = np.linalg.eigh(np.cov(origins[:, :2].T))[1][:, 0]
    to_target = situation.to_target[:3]
    return ScanAdvice(to_target @ np.append(target, 1), to_target[:, :3] @ direction)
