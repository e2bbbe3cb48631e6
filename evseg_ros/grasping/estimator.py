"""From masks, calibration and TF to grasps in metres. Nothing is guessed.

A worker builds the map and plans the grasps. Each window only checks that they still hold.
"""

import operator
import time
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping import reasons
from evseg_ros.grasping.camera import PosedCamera
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.grasping.mask_lookup import MaskLookup
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.planned_objects import PlannedObject, PlannedObjects
from evseg_ros.grasping.planner import plan_grasps
from evseg_ros.grasping.situation import Checks, Located, Situation
from evseg_ros.grasping.slides import SlideCheck
from evseg_ros.health import Health
from evseg_ros.mapping.builder import build_map
from evseg_ros.mapping.cloud import PointMap
from evseg_ros.mapping.given_bin import GivenBin
from evseg_ros.mapping.keyframes import Exposure
from evseg_ros.mapping.mapper import Change, Mapper
from evseg_ros.mapping.measurement import Snapshot
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import GraspSettings
from evseg_ros.windows.window import Window
from evseg_ros.workers import background_worker

# A map takes effect this many windows after it was begun, so that live and offline runs agree.
_BUILD_WINDOWS = 4
# If ROS time moves this much against the sensor's between two windows, it has been set anew.
_CLOCK_STEP_NS = 15 * 10**6
# A score halves at this age.
_HALVING_AGE_US = 250_000
# The best keeps its place against others that are nearly as good.
_RUNNER_UP_SHARE = 0.9
_REPEAT_MAP_US = 10**6
# An answer waits this long after the camera's stop to learn whether an object stands still.
_LONGEST_SETTLING_NS = 25 * 10**7
# After so many windows with changes, a map no longer serves for answers.
_MOST_CHANGES = 40


class Masks(NamedTuple):
    """A window's ids, with each one's score and area. They are `stale` if they were only held."""

    labels: Array
    scores: dict[int, float]
    areas: dict[int, int]
    stale: bool


class Estimate(NamedTuple):
    """The fields of a `Result` that are in metres, and the seconds that the worker took."""

    grasps: tuple[Grasp, ...]
    best_grasp: Grasp | None
    reasons: dict[int, str]
    missing: str
    map: PointMap
    is_map_news: bool
    situation: Situation
    worker_s: float


@dataclass
class _Job:
    """`changes` has what the windows since `stamp_us` have shown, which the map cannot know of.

    `rest_ns` is when the camera had stopped, or None if it was moving.
    """

    future: Future[tuple[SceneMap, list[Plan], MaskLookup, SlideCheck, float]]
    stamp_us: int
    rest_ns: int | None
    mask_ids: Collection[int]
    windows_left: int = _BUILD_WINDOWS
    changes: list[Change] = field(default_factory=list)


class GraspEstimator:
    """Takes windows in order. It waits for a map that is due, unless it `is_live`."""

    def __init__(self, settings: GraspSettings, rig: Rig, *, is_live: bool = False) -> None:
        self._is_live = is_live
        self._settings, self.camera = settings, PosedCamera(settings, rig)
        self._worker = background_worker()
        self._last: Window | None = None
        self._to_target = np.eye(4)
        self.health = Health([], {"calibration": "no windows yet", "tf": "no windows yet"})
        self._scans = self._wanted_scans = 0
        self.reset()

    def start_scan(self) -> int:
        """Drops all keyframes at the next window. Any thread may call it."""
        self._wanted_scans = self._scans + 1
        return self._wanted_scans

    def reset(self) -> None:
        """Takes the next window as unrelated to those before."""
        self._mapper: Mapper | None = None
        self._job: _Job | None = None
        self._scene: SceneMap | None = None
        self._applied: tuple[_Job, MaskLookup] | None = None
        self._view: tuple[MaskLookup, int | None] | None = None
        self._planned, self._best_id = PlannedObjects(self._settings), 0
        self._points = self._published = PointMap.empty()
        self._told: tuple[PointMap | None, int] = None, 0

    @property
    def awaits_map(self) -> bool:
        """Says whether, live, a map that is due with the next window is not yet ready."""
        job = self._job if self._is_live else None
        return bool(job and job.windows_left == 1 and not job.future.done())

    def estimate(self, window: Window, masks: Masks, *, skim: bool = False) -> Estimate:
        """With `skim`, it only repeats what is known."""
        scans = self._wanted_scans
        if scans != self._scans or (self._last and _is_discontinuous(self._last, window)):
            self._scans = scans
            self.reset()
        self._last, self.health = window, self.camera.check(window)
        problem, worker_s = next((problem.text for problem in self.health.problems), ""), 0.0
        if not (problem or skim):
            worker_s = self._take_in(window, masks)

        grasps, why_not = self._grasps(window)
        best = next((g for g in grasps[:1] if not g.age_ns and not why_not.get(g.id)), None)
        general = problem or self._why_unplanned(window)
        by_object = {object_id: why_not.get(object_id, general) for object_id in masks.scores}
        missing = problem
        if masks.scores and not best:
            missing = problem or reasons.summarise(list(by_object.values()))

        is_news = self._points is not self._told[0] or window.end_us > self._told[1]
        if is_news:
            self._told = self._points, window.end_us + _REPEAT_MAP_US
            self._published = self._points.moved(self._to_target)
        situation = Situation(self._scans, problem, general)
        if self._mapper and not (problem or skim):
            situation = situation._replace(**self.camera.poses(window)._asdict())
            situation = self._situation(situation, window, masks, self._mapper)
        points = self._published
        return Estimate(grasps, best, by_object, missing, points, is_news, situation, worker_s)

    def _situation(
        self, unsettled: Situation, window: Window, masks: Masks, mapper: Mapper
    ) -> Situation:
        if masks.stale or not mapper.looks_down:
            return unsettled._replace(problem=reasons.STALE if masks.stale else unsettled.reason)
        rest_ns = mapper.settled_rest_ns(window.host_ns)
        if rest_ns is None:
            return unsettled
        job, reference = self._applied or (None, None)
        is_current = job and job.rest_ns == rest_ns
        is_fixed = any(self._settings.object_height) and mapper.lacking_baseline_m > 0
        if is_fixed and (not is_current or mapper.awaits_first_map):
            return unsettled
        if not (is_current and job and reference and self._scene and self._view):
            return unsettled._replace(is_settled=not self._job)
        objects = [planned for planned in self._planned.objects if planned.is_watched]
        is_unsure = any(
            p.motion is SceneMotion.UNKNOWN and p.seen_us == window.end_us for p in objects
        )
        if is_unsure and window.host_ns - rest_ns < _LONGEST_SETTLING_NS:
            return unsettled
        located = tuple(Located.of(planned, window.end_us) for planned in objects)
        new_masks = self._planned.unmapped(masks.scores)
        checks = Checks(reference, self._view[0], tuple(job.changes), new_masks)
        return unsettled._replace(
            is_settled=True, scene=self._scene, objects=located, checks=checks
        )

    def _take_in(self, window: Window, masks: Masks) -> float:
        pinhole, (pose, self._to_target) = self.camera.pinhole(window), self.camera.poses(window)
        if not self._mapper or self._mapper.pinhole is not pinhole:
            self.reset()
            self._mapper = Mapper(pinhole, self._settings)
            for stamp_ns, earlier_pose in self.camera.earlier_poses(window):
                self._mapper.buffer.note_pose(stamp_ns, earlier_pose)
        mapper, job, worker_s = self._mapper, self._job, 0.0
        change = mapper.observe(window, pose, masks.labels, masks.scores, stale=masks.stale)
        if change:
            self._note_change(change)
            if self._applied and self._applied[0].rest_ns == mapper.rest_ns is not None:
                self._note_since_map(change)
        if job:
            job.changes += [change] if change else []
            job.windows_left -= 1
            if job.windows_left <= 0 and (job.future.done() or not self._is_live):
                worker_s = self._apply(job, mapper, window.end_us)
        if self._scene and not masks.stale:
            view = self._view_of(window, masks, self._scene, mapper)
            for plan in self._planned.associate(view, masks.areas, window.end_us):
                self._points = self._points.without(plan.shape)
            has_slid = self._planned.withdraw_slid(view)
            if self._planned.withdraw_beside_new_masks(view, masks.scores) or has_slid:
                mapper.note_slide()
            for planned in self._planned.objects:
                if planned.motion is SceneMotion.UNKNOWN and planned.seen_us == window.end_us:
                    planned.motion = mapper.motion_of(masks.labels, planned.id)
        if not self._job and (snapshot := mapper.snapshot_if_due(is_complete=self._is_complete())):
            earlier = [planned.plan for planned in self._planned.objects]
            given = self._settings, GivenBin.of(self._settings, self._to_target)
            future = self._worker.submit(_map_and_plan, snapshot, *given, earlier)
            mask_ids = snapshot.keyframes[snapshot.reference].scores
            self._job = _Job(future, window.end_us, mapper.rest_ns, mask_ids)
        return worker_s

    def _view_of(self, window: Window, masks: Masks, scene: SceneMap, mapper: Mapper) -> MaskLookup:
        """Returns the very same view for as long as the masks are held and the camera rests."""
        rest_ns = mapper.settled_rest_ns(window.host_ns)
        if rest_ns is not None and self._view:
            view, view_rest_ns = self._view
            if view.labels is masks.labels and view_rest_ns == rest_ns:
                return view
        labels, trajectory = (
            Exposure(masks.labels, window.host_ns),
            mapper.buffer.recent_trajectory(),
        )
        view = MaskLookup.of(labels, mapper.pinhole.lens, trajectory, scene.rig.evidence.still[0])
        self._view = view, rest_ns
        return view

    def _apply(self, job: _Job, mapper: Mapper, now_us: int) -> float:
        self._job = self._view = None
        self._scene, plans, reference, slides, worker_s = job.future.result()
        self._applied = job, reference
        self._points = PointMap.of(self._scene)
        mapper.note_map(self._scene)
        self._planned.replace_with(self._scene, plans, slides, job.mask_ids, job.stamp_us, now_us)
        for change in job.changes:
            self._note_change(change)
        return worker_s

    def _note_change(self, change: Change) -> None:
        self._planned.note_change(change)
        if change.is_sure:
            self._points = self._points.where(~change.hides(self._points.points))

    def _note_since_map(self, change: Change) -> None:
        assert self._applied
        changes = self._applied[0].changes
        changes.append(change)
        if len(changes) > _MOST_CHANGES:
            self._applied = None

    def _is_complete(self) -> bool:
        """Says whether the last map gave a grasp that can be used, so that no other is needed."""
        assert self._last
        assert self._mapper
        return any(
            planned.plan.quality >= max(self._settings.min_grasp_score, 1e-6)
            and not (planned.is_changed or planned.has_slid or planned.motion is SceneMotion.MOVING)
            and not planned.meets_new_mask
            and (planned.motion is SceneMotion.STILL or self._mapper.is_at_rest)
            and self._last.end_us - planned.seen_us < _HALVING_AGE_US
            for planned in self._planned.objects
        )

    def _grasps(self, window: Window) -> tuple[tuple[Grasp, ...], dict[int, str]]:
        """Returns the grasps, best first, and why each planned object's cannot be the best."""
        settings, grasps, why_not = self._settings, [], {}
        for planned in self._planned.objects:
            grasp = self._grasp(planned, window.end_us - planned.seen_us)
            place = grasp.pose[:3, 3].tolist()
            is_inside = all(map(operator.le, settings.workspace_min, place))
            if is_inside and all(map(operator.ge, settings.workspace_max, place)):
                grasps.append(grasp)
                why_not[grasp.id] = _why_not_best(grasp, settings.min_grasp_score)
            else:
                why_not[grasp.id] = reasons.OUTSIDE
        grasps.sort(key=lambda grasp: -grasp.score)
        self._best_id = grasps[0].id if grasps else 0
        return tuple(grasps), why_not

    def _grasp(self, planned: PlannedObject, age_us: int) -> Grasp:
        score = planned.plan.quality / (1 + age_us / _HALVING_AGE_US)
        score *= 1 if planned.id == self._best_id else _RUNNER_UP_SHARE
        grasp = planned.grasp(self.camera.level_frame, score, 1000 * age_us)
        if self.camera.maps_in_target_frame:
            return grasp
        return grasp.moved(self._to_target, self._settings.target_frame)

    def _why_unplanned(self, window: Window) -> str:
        """Says why a mask has no grasp at all."""
        mapper, scene = self._mapper, self._scene
        if not mapper:
            return reasons.BUILDING
        if not mapper.looks_down:
            return reasons.does_not_look_down(self.camera.level_frame, window.frame_id)
        if scene and scene.refusal:
            return scene.refusal
        if any(planned.motion is SceneMotion.MOVING for planned in self._planned.objects):
            return reasons.MOVING
        if (lacking_m := mapper.lacking_baseline_m) > 0 and not any(self._settings.object_height):
            return (
                reasons.CHANGED
                if scene and mapper.is_at_rest
                else reasons.needs_baseline(lacking_m)
            )
        return reasons.UNMEASURED if scene and not self._job else reasons.BUILDING


def _map_and_plan(
    snapshot: Snapshot, settings: GraspSettings, given_bin: GivenBin | None, earlier: list[Plan]
) -> tuple[SceneMap, list[Plan], MaskLookup, SlideCheck, float]:
    started = time.thread_time()
    scene = build_map(snapshot, settings, given_bin)
    plans = plan_grasps(scene, settings, earlier)
    labels, errors = snapshot.keyframes[snapshot.reference].labels, scene.rig.evidence.still[0]
    reference = MaskLookup.of(labels, snapshot.pinhole.lens, snapshot.trajectory, errors)
    slides = SlideCheck(scene, plans, reference, settings)
    return scene, plans, reference, slides, time.thread_time() - started


def _is_discontinuous(last: Window, window: Window) -> bool:
    """A new `time_offset` or a step of ROS time puts earlier pictures at other poses."""
    elapsed_ns, sensor_ns = window.host_ns - last.host_ns, 1000 * (window.end_us - last.end_us)
    is_in_step = min(elapsed_ns, sensor_ns) > 0 and abs(elapsed_ns - sensor_ns) < _CLOCK_STEP_NS
    return window.frame_id != last.frame_id or not is_in_step


def _why_not_best(grasp: Grasp, min_score: float) -> str:
    if grasp.reason:
        return grasp.reason
    if grasp.age_ns:
        return reasons.NOT_IN_VIEW
    return reasons.LOW_SCORE if grasp.score < min_score else ""
