"""Does the quick part of mapping in every window: it keeps keyframes, and watches for changes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cameras import MIN_DESCENT, USUAL_DISTANCE_M, homogeneous
from evseg_ros.mapping.cells import square
from evseg_ros.mapping.changes import SceneChangeDetector
from evseg_ros.mapping.keyframes import Exposure, Keyframe, KeyframeBuffer
from evseg_ros.mapping.measurement import Snapshot
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.pictures import Pinhole
from evseg_ros.mapping.rest import motion_at_rest
from evseg_ros.mapping.scene_map import SceneMap
from evseg_ros.mapping.schedule import MIN_BASELINE_SHARE, Schedule, has_parallax
from evseg_ros.settings import GraspSettings
from evseg_ros.windows.window import Window


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # The scene is taken to lie at least this far below the camera.
    min_distance_m: float = 0.2
    # To find changes, frames are aligned on a plane this far above the floor.
    typical_height_m: float = 0.03
    # The camera has stopped once its view of the scene shifts by less than this in a window.
    stopped_shift_m: float = 0.00015
    # It then rests until the view has shifted by more than this jitter of an arm's encoders.
    encoder_jitter_m: float = 0.0005
    # The pictures may lag behind TF, so they count as taken at rest only this long after a stop.
    settling_ns: int = 11 * 10**7
    # A change matters to an object if it is within this many of the change detector's pixels.
    near_change_px: int = 12


TUNING = Tuning()
_NEVER_NS = -(10**18)
# This is the angle between neighbouring rays of a change.
_RAY_PITCH_RAD = 0.01


class Change(NamedTuple):
    """A change of the scene, as (3, N) `rays` from `origin` in the map's frame.

    It `is_sure` if the camera was at rest, so that parallax cannot have caused it.
    """

    origin: Array
    rays: Array
    is_sure: bool

    def hides(self, points: Array) -> Array:
        """Marks the (N, 3) points that lie on one of the rays."""
        offsets, rays = points - self.origin, self.rays.T
        cells = (np.floor(v[:, :2] / v[:, 2:] / _RAY_PITCH_RAD) @ (1, 1j) for v in (offsets, rays))
        of_points, of_rays = cells
        around = np.add.outer([-1, 0, 1], [-1j, 0, 1j]).ravel()
        return np.isin(of_points, np.add.outer(np.unique(of_rays), around))

    def distances(self, place: Array, low: float, high: float) -> Array:
        """Returns each ray's distance from an upright line at `place`, between two heights."""
        slopes = self.rays[:2] / np.minimum(self.rays[2], -1e-6)
        offset = place[:2] - self.origin[:2]
        nearest = (offset @ slopes) / ((slopes**2).sum(axis=0) + 1e-12)
        rises = nearest.clip(low - self.origin[2], high - self.origin[2])
        return np.asarray(np.hypot(*(slopes * rises - offset[:, None])))


class Mapper:
    """Collects what maps are built from. It takes one camera's windows, with rising stamps."""

    def __init__(self, pinhole: Pinhole, settings: GraspSettings) -> None:
        self.pinhole = pinhole
        self.buffer, self._detector = KeyframeBuffer(), SceneChangeDetector(pinhole)
        self._schedule = Schedule(allows_fixed_camera=any(settings.object_height))
        self._time_tolerance_s = settings.time_tolerance
        self._floor = settings.support_height if settings.support_frame else None
        self._pose, self._moved_ns, self.is_at_rest = np.eye(4), 0, False
        self._rest_frames: tuple[Exposure, Exposure] | None = None
        self._exposure_ns = self._changed_ns = self._slid_ns = _NEVER_NS

    @property
    def looks_down(self) -> bool:
        return bool(-self._pose[2, 2] > MIN_DESCENT)

    @property
    def distance_m(self) -> float:
        """The camera's height above the floor, which is assumed while the floor is unknown."""
        drop_m = USUAL_DISTANCE_M if self._floor is None else self._pose[2, 3] - self._floor
        return float(max(drop_m, TUNING.min_distance_m))

    @property
    def lacking_baseline_m(self) -> float:
        """The baseline that stereo still lacks. It is negative once there is more than enough."""
        return MIN_BASELINE_SHARE * self.distance_m - self.buffer.baseline_m

    @property
    def awaits_first_map(self) -> bool:
        """Says whether no map has been begun since the keyframes were last dropped."""
        return not self._schedule.builds

    def announce_scan(self) -> None:
        """Notes that the camera will scan and then stop, so that the first map can wait for it."""
        self._schedule.announce_scan()

    def note_map(self, scene: SceneMap) -> None:
        if scene.floor and not scene.refusal:
            self._floor = float(scene.floor.plane[2])
        if scene.objects_slide:
            # More keyframes would only blur the evidence, as matches then fail outright.
            self._restart()

    def note_slide(self) -> None:
        """Notes that an object has slid or is newly seen, so that the next map shows it."""
        self._slid_ns = self._exposure_ns

    def observe(
        self, window: Window, pose: Array, labels: Array, scores: dict[int, float], *, stale: bool
    ) -> Change | None:
        """Takes in a window, and returns where it differs from those before."""
        was_at_rest = self.is_at_rest
        self._note_pose(window, pose)
        if self.is_at_rest and not was_at_rest:
            self._slid_ns = _NEVER_NS
        if not self.buffer.known_for_s:
            return None
        self._schedule.note_window(at_rest=self.is_at_rest)
        if stale or not self.looks_down:
            return None
        exposure = _exposure_of(window)
        # One frame may serve several windows, in which its stamp differs by the clock's jitter.
        if exposure.stamp_ns - self._exposure_ns < 2 * 10**6:
            return None
        self._exposure_ns = exposure.stamp_ns
        change = self._find_change(exposure, labels)
        if window.frame and (exposure.stamp_ns - self._moved_ns) / 1e9 > self._time_tolerance_s:
            self._rest_frames = (self._rest_frames or (exposure,))[0], exposure
        # A late camera's first pictures may be from before the first pose that is known.
        is_posed = self.is_at_rest or self.buffer.known_for_s > self._time_tolerance_s
        if is_posed and (window.frame or not self.is_at_rest):
            force = change is not None or (self.is_at_rest and not was_at_rest)
            self.buffer.offer(exposure, labels, scores, self.distance_m, force=force)
        return change

    @property
    def rest_ns(self) -> int | None:
        """The time at which the camera stopped, or None while it moves."""
        return self._moved_ns if self.is_at_rest else None

    def settled_rest_ns(self, stamp_ns: int) -> int | None:
        """Returns when the camera stopped, if a picture at this time surely shows it at rest."""
        is_settled = self.is_at_rest and stamp_ns - self._moved_ns > TUNING.settling_ns
        return self._moved_ns if is_settled else None

    def motion_of(self, labels: Array, object_id: int) -> SceneMotion:
        """Says what the frames since the camera stopped show of this object."""
        if not self._rest_frames:
            return SceneMotion.UNKNOWN
        pixel_m = self.distance_m / self.pinhole.lens.focal_px
        motion = motion_at_rest(*self._rest_frames, labels == object_id, pixel_m)
        if motion is SceneMotion.MOVING:
            self._restart()
        return motion

    def snapshot_if_due(self, *, has_usable_grasp: bool) -> Snapshot | None:
        """Returns the input for a new map, or None if no map is due.

        `has_usable_grasp` says whether the last map gave a grasp that can still be used.
        """
        keyframes, at_rest = self.buffer.keyframes, self.is_at_rest
        if not self._schedule.is_due(
            self.buffer, self.distance_m, at_rest=at_rest, has_usable_grasp=has_usable_grasp
        ):
            return None
        self._schedule.note_build(at_rest=at_rest)
        is_stereo = has_parallax(self.buffer, self.distance_m)
        chosen = tuple(keyframes if is_stereo else keyframes[-1:])
        trajectory = self.buffer.trajectory(chosen[0].exposure.stamp_ns - 3 * 10**8)
        # A central reference gives the best map, so a slide forces a late reference only on this
        # one. Later maps are safe with an older reference, as their objects are checked against it.
        reference, self._slid_ns = self._reference(chosen), _NEVER_NS
        return Snapshot(chosen, reference, trajectory, self.pinhole, is_stereo)

    def _note_pose(self, window: Window, pose: Array) -> None:
        """Notes the pose, and decides whether the camera is at rest.

        While it rests, `_pose` stays where it stopped, so that a creep adds up.
        """
        self.buffer.note_pose(window.host_ns, pose)
        lever_m = self.distance_m
        x, y, z, position = (math.hypot(*column) for column in (pose - self._pose).T.tolist())
        shift_m = math.hypot(x * lever_m / 2, y * lever_m / 2, z * lever_m, position)
        self.is_at_rest = shift_m < (
            TUNING.encoder_jitter_m if self.is_at_rest else TUNING.stopped_shift_m
        )
        if not self.is_at_rest:
            self._pose, self._moved_ns, self._rest_frames = pose, window.host_ns, None

    def _restart(self) -> None:
        self.buffer.forget()
        self._schedule.restart()

    def _reference(self, keyframes: tuple[Keyframe, ...]) -> int:
        """Chooses the most central keyframe of those that show the scene as it is now."""
        places = np.array([keyframe.position for keyframe in keyframes])
        distances_m = np.linalg.norm(places - (places.min(axis=0) + places.max(axis=0)) / 2, axis=1)
        stamps_ns = np.array([keyframe.exposure.stamp_ns for keyframe in keyframes])
        is_current = stamps_ns >= min(max(self._changed_ns, self._slid_ns), stamps_ns[-1])
        # The segmenter misses objects in some windows, so keyframes with few masks come last.
        counts = np.array([len(keyframe.scores) for keyframe in keyframes])
        distances_m += self.distance_m * (
            counts < np.median(counts[counts >= min(1, counts.max())])
        )
        return int(np.where(is_current, distances_m, np.inf).argmin())

    def _find_change(self, exposure: Exposure, labels: Array) -> Change | None:
        pose = self.buffer.recent_trajectory().at(np.array(exposure.stamp_ns))
        height = pose[2, 3] - self.distance_m + TUNING.typical_height_m
        is_settled = self.settled_rest_ns(exposure.stamp_ns) is not None
        is_changed = self._detector.changes(exposure.image, pose, height, at_rest=is_settled)
        if is_changed is None:
            return None
        self._changed_ns = exposure.stamp_ns
        near = cv2.dilate(is_changed.view(np.uint8), square(TUNING.near_change_px))
        if is_settled and self._detector.shrink(labels)[near > 0].any():
            # The earlier keyframes show objects that are no longer there.
            self._restart()
            self._rest_frames = None
        pixels = homogeneous(np.argwhere(is_changed)[:, ::-1])
        rays = pose[:3, :3] @ self._detector.inverse @ pixels
        return Change(pose[:3, 3], rays, is_settled)


def _exposure_of(window: Window) -> Exposure:
    if window.frame:
        return Exposure(window.frame.image, window.frame_host_ns)
    middle_ns = window.host_ns - 500 * (window.end_us - window.start_us)
    return Exposure(window.event_frame.sum(axis=0), middle_ns)
