"""Gives each window its grasps in metres, from masks, calibration and TF.

Nothing is guessed: where a grasp cannot be given, the estimate says why.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evseg_ros.grasping import reasons
from evseg_ros.grasping.camera import PosedCamera
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.grasping.map_updater import HALVING_AGE_US, MapUpdater, Masks
from evseg_ros.grasping.planned_objects import PlannedObject
from evseg_ros.grasping.situation import LocatedObject, Situation
from evseg_ros.health import Health
from evseg_ros.mapping.cloud import PointMap
from evseg_ros.mapping.mapper import Mapper
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.workspace import Workspace
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import GraspSettings
from evseg_ros.windows.window import Window
from evseg_ros.workers import background_worker

__all__ = ["Estimate", "GraspEstimator", "Masks"]


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # All scores but the last best grasp's are multiplied by this share, so that the best keeps its
    # place against others that are nearly as good.
    runner_up_share: float = 0.9
    # An answer waits this long after the camera's stop to learn whether an object stands still.
    max_settling_ns: int = 25 * 10**7


TUNING = Tuning()
# If ROS time moves this much against the sensor's between two windows, it has been set anew.
_CLOCK_STEP_NS = 15 * 10**6
# A map that has not changed is published again after this long.
_REPEAT_MAP_US = 10**6
_NO_POINTS = PointMap.empty()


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


class GraspEstimator:
    """Estimates the grasps of windows in order. It waits for a due map, unless it `is_live`."""

    def __init__(self, settings: GraspSettings, rig: Rig, *, is_live: bool = False) -> None:
        self._is_live = is_live
        self._settings, self.camera = settings, PosedCamera(settings, rig)
        self._worker = background_worker()
        self._last: Window | None = None
        self._workspace = Workspace.of(settings, np.eye(4))
        self.health = Health([], {"calibration": "no windows yet", "tf": "no windows yet"})
        self._scans = self._requested_scans = self._announced_scans = 0
        self.reset()

    def start_scan(self) -> int:
        """Drops all keyframes at the next window, and returns the number of the new scan.

        The next map then waits for the scan's end. Any thread may call it.
        """
        self._requested_scans = self._scans + 1
        return self._requested_scans

    def reset(self) -> None:
        """Takes the next window as unrelated to those before."""
        self._updater: MapUpdater | None = None
        self._best_id = 0
        # The published points are their source's, converted to the target frame.
        self._published = _NO_POINTS
        self._published_source: PointMap | None = None
        self._repeat_after_us = 0

    @property
    def awaits_map(self) -> bool:
        """Says whether, live, a map that is due with the next window is not yet ready."""
        return bool(self._updater and self._updater.awaits_map)

    def estimate(self, window: Window, masks: Masks, *, skim: bool = False) -> Estimate:
        """Returns the window's grasps. With `skim`, it only repeats what is already known."""
        scans = self._requested_scans
        if scans != self._scans or (self._last and _is_discontinuous(self._last, window)):
            self._scans = scans
            self.reset()
        self._last, self.health = window, self.camera.check(window)
        problem = next((problem.text for problem in self.health.problems), "")
        is_mapped = not (problem or skim)
        worker_s = self._update_map(window, masks) if is_mapped else 0.0

        grasps, why_not = self._grasps(window)
        best = next(
            (grasp for grasp in grasps[:1] if not grasp.age_ns and not why_not.get(grasp.id)), None
        )
        general = problem or self._why_unplanned(window)
        by_object = {object_id: why_not.get(object_id, general) for object_id in masks.scores}
        missing = problem
        if masks.scores and not best:
            missing = problem or reasons.summarise(list(by_object.values()))

        is_news = self._publish_points_if_due(window.end_us)
        situation = Situation(self._scans, problem, general)
        if self._updater and is_mapped:
            situation = situation._replace(**self.camera.poses(window)._asdict())
            situation = self._situation(situation, window, masks, self._updater)
        points = self._published
        return Estimate(grasps, best, by_object, missing, points, is_news, situation, worker_s)

    def _update_map(self, window: Window, masks: Masks) -> float:
        """Returns the worker's seconds if a new map took effect. A new lens drops the old map."""
        pinhole, poses = self.camera.pinhole(window), self.camera.poses(window)
        self._workspace = self._workspace._replace(to_target=poses.to_target)
        if not self._updater or self._updater.mapper.pinhole is not pinhole:
            self.reset()
            mapper = Mapper(pinhole, self._settings)
            for stamp_ns, earlier_pose in self.camera.earlier_poses(window):
                mapper.buffer.note_pose(stamp_ns, earlier_pose)
            self._updater = MapUpdater(mapper, self._settings, self._worker, is_live=self._is_live)
        if self._announced_scans != self._scans:
            self._announced_scans = self._scans
            self._updater.mapper.announce_scan()
        return self._updater.update(window, masks, poses)

    def _grasps(self, window: Window) -> tuple[tuple[Grasp, ...], dict[int, str]]:
        """Returns the grasps, best first, and the reason why each one cannot be the best, by id."""
        settings, grasps, why_not = self._settings, [], {}
        for planned in self._updater.planned.objects if self._updater else ():
            if self._workspace.encloses(planned.plan.position):
                grasp = self._grasp(planned, window.end_us - planned.seen_us)
                grasps.append(grasp)
                why_not[grasp.id] = _why_not_best(grasp, settings.min_grasp_score)
            else:
                why_not[planned.id] = reasons.OUTSIDE
        grasps.sort(key=lambda grasp: -grasp.score)
        self._best_id = grasps[0].id if grasps else 0
        return tuple(grasps), why_not

    def _grasp(self, planned: PlannedObject, age_us: int) -> Grasp:
        score = planned.plan.quality / (1 + age_us / HALVING_AGE_US)
        score *= 1 if planned.id == self._best_id else TUNING.runner_up_share
        grasp = planned.grasp(self.camera.level_frame, score, 1000 * age_us)
        if self.camera.maps_in_target_frame:
            return grasp
        return grasp.moved(self._workspace.to_target, self._settings.target_frame)

    def _why_unplanned(self, window: Window) -> str:
        """Says why a mask has no grasp at all."""
        updater = self._updater
        if not updater:
            return reasons.BUILDING
        mapper, scene = updater.mapper, updater.scene
        if not mapper.looks_down:
            return reasons.does_not_look_down(self.camera.level_frame, window.frame_id)
        if scene and scene.refusal:
            return scene.refusal
        if any(planned.motion is SceneMotion.MOVING for planned in updater.planned.objects):
            return reasons.MOVING
        if (lacking_m := mapper.lacking_baseline_m) > 0 and not any(self._settings.object_height):
            has_changed = scene and mapper.is_at_rest
            return reasons.CHANGED if has_changed else reasons.needs_baseline(lacking_m)
        return reasons.UNMEASURED if scene and not updater.is_building else reasons.BUILDING

    def _publish_points_if_due(self, now_us: int) -> bool:
        """Renews the published points if they have changed or are old, and says whether it did."""
        points = self._updater.points if self._updater else _NO_POINTS
        if points is self._published_source and now_us <= self._repeat_after_us:
            return False
        self._published_source, self._repeat_after_us = points, now_us + _REPEAT_MAP_US
        self._published = points.moved(self._workspace.to_target)
        return True

    def _situation(
        self, unsettled: Situation, window: Window, masks: Masks, updater: MapUpdater
    ) -> Situation:
        """Adds what a planner's request is answered from, once there is an answer."""
        if masks.stale or not updater.mapper.looks_down:
            return unsettled._replace(problem=reasons.STALE if masks.stale else unsettled.reason)
        if not self._is_settled(window, updater):
            return unsettled
        checks = updater.checks(masks)
        if not checks:
            return unsettled._replace(is_settled=True)
        located = tuple(
            LocatedObject.of(planned, window.end_us) for planned in updater.planned.watched
        )
        return unsettled._replace(
            is_settled=True, scene=updater.scene, objects=located, checks=checks
        )

    def _is_settled(self, window: Window, updater: MapUpdater) -> bool:
        """Says whether the camera rests, and waiting would tell no more."""
        mapper = updater.mapper
        rest_ns = mapper.settled_rest_ns(window.host_ns)
        if rest_ns is None:
            return False
        # A fixed camera gets its map by waiting, while any other needs a scan.
        is_fixed = any(self._settings.object_height) and mapper.lacking_baseline_m > 0
        if not updater.has_map_of_this_rest:
            return not (is_fixed or updater.is_building)
        if is_fixed and mapper.awaits_first_map:
            return False
        return window.host_ns - rest_ns >= TUNING.max_settling_ns or not any(
            planned.motion is SceneMotion.UNKNOWN and planned.seen_us == window.end_us
            for planned in updater.planned.watched
        )


def _is_discontinuous(last: Window, window: Window) -> bool:
    """Says whether the camera's frame or its clock has changed between these windows.

    After a new `time_offset` or a step of ROS time, earlier pictures would get the wrong poses.
    """
    elapsed_ns, sensor_ns = window.host_ns - last.host_ns, 1000 * (window.end_us - last.end_us)
    is_in_step = min(elapsed_ns, sensor_ns) > 0 and abs(elapsed_ns - sensor_ns) < _CLOCK_STEP_NS
    return window.frame_id != last.frame_id or not is_in_step


def _why_not_best(grasp: Grasp, min_score: float) -> str:
    if grasp.reason:
        return grasp.reason
    if grasp.age_ns:
        return reasons.NOT_IN_VIEW
    return reasons.LOW_SCORE if grasp.score < min_score else ""
