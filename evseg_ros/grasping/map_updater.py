"""Keeps the map and its planned grasps up to date.

A worker builds each map and plans its grasps. Each window only checks that they still hold.
"""

import time
from collections.abc import Collection
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.camera import Poses
from evseg_ros.grasping.mask_lookup import MaskLookup
from evseg_ros.grasping.plan import Plan
from evseg_ros.grasping.planned_objects import PlannedObjects
from evseg_ros.grasping.planner import plan_grasps
from evseg_ros.grasping.situation import Checks
from evseg_ros.grasping.slides import SlideCheck
from evseg_ros.mapping.builder import build_map
from evseg_ros.mapping.cloud import PointMap
from evseg_ros.mapping.given_bin import GivenBin
from evseg_ros.mapping.keyframes import Exposure
from evseg_ros.mapping.mapper import Change, Mapper
from evseg_ros.mapping.measurement import Snapshot
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.settings import GraspSettings
from evseg_ros.windows.window import Window

# A map takes effect this many windows after it was begun, so that live and offline runs agree.
_BUILD_WINDOWS = 4
# After this many windows with changes, a map no longer serves to answer a planner.
_MAX_CHANGES = 40
# A grasp's score halves at this age. An older grasp does not put off the next map.
HALVING_AGE_US = 250_000


class Masks(NamedTuple):
    """A window's picture of mask ids, with each mask's score and area in pixels.

    The masks are `stale` if they were only held from an earlier window.
    """

    labels: Array
    scores: dict[int, float]
    areas: dict[int, int]
    stale: bool


class _BuiltMap(NamedTuple):
    """The worker's result. `reference` has the masks of the map's reference keyframe."""

    scene: SceneMap
    plans: list[Plan]
    reference: MaskLookup
    slides: SlideCheck
    worker_s: float


@dataclass
class _Job:
    """A map that the worker began at `stamp_us`, from a keyframe with the masks `mask_ids`.

    `rest_ns` is when the camera had stopped, or None if it was moving. `changes` has what later
    windows have shown, which the map cannot know of.
    """

    future: Future[_BuiltMap]
    stamp_us: int
    rest_ns: int | None
    mask_ids: Collection[int]
    windows_left: int = _BUILD_WINDOWS
    changes: list[Change] = field(default_factory=list)


class _ChangeLog(NamedTuple):
    """The `changes` since the current map was begun, during the rest that started at `rest_ns`."""

    rest_ns: int | None
    reference: MaskLookup
    changes: list[Change]


class MapUpdater:
    """Holds the current map as `scene`, its `planned` objects, and the `points` that users get.

    It takes one scan's windows in order. It waits for a map that is due, unless it `is_live`.
    """

    def __init__(
        self, mapper: Mapper, settings: GraspSettings, worker: Executor, *, is_live: bool
    ) -> None:
        self.mapper, self._settings = mapper, settings
        self._worker, self._is_live = worker, is_live
        self.scene: SceneMap | None = None
        self.planned, self.points = PlannedObjects(settings), PointMap.empty()
        self._job: _Job | None = None
        self._log: _ChangeLog | None = None
        self._view: MaskLookup | None = None
        self._view_rest_ns: int | None = None
        self._bin: GivenBin | None = None

    @property
    def is_building(self) -> bool:
        return self._job is not None

    @property
    def awaits_map(self) -> bool:
        """Says whether, live, a map that is due with the next window is not yet ready."""
        job = self._job if self._is_live else None
        return bool(job and job.windows_left == 1 and not job.future.done())

    @property
    def has_map_of_this_rest(self) -> bool:
        """Says whether the map was begun since the camera stopped, and still serves for answers."""
        rest_ns = self.mapper.rest_ns
        return self._log is not None and rest_ns is not None and self._log.rest_ns == rest_ns

    def checks(self, masks: Masks) -> Checks | None:
        """Returns what has happened since the map, or None if it has no map of this rest."""
        if not (self.has_map_of_this_rest and self._log and self._view):
            return None
        new_masks = self.planned.unmapped(masks.scores)
        return Checks(self._log.reference, self._view, tuple(self._log.changes), new_masks)

    def update(self, window: Window, masks: Masks, poses: Poses) -> float:
        """Takes the next window. Returns the worker's seconds if a new map took effect, or 0."""
        change = self.mapper.observe(
            window, poses.camera, masks.labels, masks.scores, stale=masks.stale
        )
        if change:
            self._apply_change(change)
            self._log_change(change)
        worker_s = self._advance_job(window.end_us)
        if self.scene and not masks.stale:
            self._check_plans(window, masks, self.scene)
        if not self._job:
            self._start_job_if_due(window.end_us, poses.to_target)
        return worker_s

    def _apply_change(self, change: Change) -> None:
        self.planned.note_change(change)
        if change.is_sure:
            self.points = self.points.where(~change.hides(self.points.points))

    def _log_change(self, change: Change) -> None:
        """Keeps the change for the map that is being built, and for grasps planned on request."""
        if self._job:
            self._job.changes.append(change)
        if self._log and self.has_map_of_this_rest:
            self._log.changes.append(change)
            if len(self._log.changes) > _MAX_CHANGES:
                self._log = None

    def _advance_job(self, now_us: int) -> float:
        """Lets the worker's map take effect if its time has come, and returns its seconds."""
        job = self._job
        if not job:
            return 0.0
        job.windows_left -= 1
        if job.windows_left > 0 or (self._is_live and not job.future.done()):
            return 0.0
        self._job = self._view = None
        built = job.future.result()
        self.scene, self.points = built.scene, PointMap.of(built.scene)
        self._log = _ChangeLog(job.rest_ns, built.reference, job.changes)
        self.mapper.note_map(built.scene)
        self.planned.replace_with(
            built.scene, built.plans, built.slides, job.mask_ids, job.stamp_us, now_us
        )
        for change in job.changes:
            self._apply_change(change)
        return built.worker_s

    def _check_plans(self, window: Window, masks: Masks, scene: SceneMap) -> None:
        view = self._view_of(window, masks, scene)
        for gone in self.planned.associate(view, masks.areas, window.end_us):
            self.points = self.points.without(gone.shape)
        has_slid = self.planned.withdraw_slid(view)
        if self.planned.withdraw_beside_new_masks(view, masks.scores) or has_slid:
            self.mapper.note_slide()
        for planned in self.planned.objects:
            if planned.motion is SceneMotion.UNKNOWN and planned.seen_us == window.end_us:
                planned.motion = self.mapper.motion_of(masks.labels, planned.id)

    def _view_of(self, window: Window, masks: Masks, scene: SceneMap) -> MaskLookup:
        """Returns the very same view for as long as the masks are held and the camera rests."""
        rest_ns = self.mapper.settled_rest_ns(window.host_ns)
        is_same_rest = rest_ns is not None and rest_ns == self._view_rest_ns
        if not (is_same_rest and self._view and self._view.labels is masks.labels):
            self._view_rest_ns = rest_ns
            self._view = MaskLookup.of(
                Exposure(masks.labels, window.host_ns),
                self.mapper.pinhole.lens,
                self.mapper.buffer.recent_trajectory(),
                scene.rig.evidence.still[0],
            )
        return self._view

    def _start_job_if_due(self, now_us: int, to_target: Array) -> None:
        snapshot = self.mapper.snapshot_if_due(has_usable_grasp=self._has_usable_grasp(now_us))
        if not snapshot:
            return
        # A bin computes its walls only once, so it is kept for as long as it stays in place.
        if not (self._bin and np.array_equal(self._bin.floor.to_target, to_target)):
            self._bin = GivenBin.of(self._settings, to_target)
        earlier = [planned.plan for planned in self.planned.objects]
        future = self._worker.submit(_map_and_plan, snapshot, self._settings, self._bin, earlier)
        mask_ids = snapshot.keyframes[snapshot.reference].scores
        self._job = _Job(future, now_us, self.mapper.rest_ns, mask_ids)

    def _has_usable_grasp(self, now_us: int) -> bool:
        return any(
            planned.plan.quality >= max(self._settings.min_grasp_score, 1e-6)
            and not (planned.is_changed or planned.has_slid or planned.motion is SceneMotion.MOVING)
            and not planned.meets_new_mask
            and (planned.motion is SceneMotion.STILL or self.mapper.is_at_rest)
            and now_us - planned.seen_us < HALVING_AGE_US
            for planned in self.planned.objects
        )


def _map_and_plan(
    snapshot: Snapshot, settings: GraspSettings, given_bin: GivenBin | None, earlier: list[Plan]
) -> _BuiltMap:
    started = time.thread_time()
    scene = build_map(snapshot, settings, given_bin)
    plans = plan_grasps(scene, settings, earlier)
    labels, errors = snapshot.keyframes[snapshot.reference].labels, scene.rig.evidence.still[0]
    reference = MaskLookup.of(labels, snapshot.pinhole.lens, snapshot.trajectory, errors)
    slides = SlideCheck(scene, plans, reference, settings)
    return _BuiltMap(scene, plans, reference, slides, time.thread_time() - started)
