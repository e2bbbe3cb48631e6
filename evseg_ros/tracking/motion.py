"""Moves mask templates from window to window, by the motion that frames or events show.

A velocity is a motion, as `alignment` defines it, for each 25 ms.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame
from evseg_ros.settings import MAX_DETECTION_WINDOWS
from evseg_ros.tracking.alignment import POINTS, align_objects, align_scene
from evseg_ros.tracking.pyramids import (
    DARK_MEAN,
    GRID,
    Pyramid,
    event_pyramid,
    frame_pyramid,
    shows_more_than_noise,
    shrink_frame,
)
from evseg_ros.tracking.templates import MaskTemplate
from evseg_ros.windows.filters import shows_motion
from evseg_ros.windows.window import WINDOW_US, Window


@dataclass(frozen=True)
class Tuning:
    """Lengths are in cells. These were tuned on ten swaying photos, lit, dark and blurred."""

    # Frames that come less often give way to events.
    longest_frame_interval_us: int = 55_000
    # Two frames show the same if no part differs by this share of their mean, or by their noise.
    still_contrast: float = 0.03
    still_sigmas: float = 6.0
    # An object is expected to keep this share of its own velocity, beyond the scene's.
    momentum: float = 0.7
    # Without frames, an object stands still if it has under this share of the busiest one's events.
    quiet_share: float = 0.1
    # An object's own velocity is believed by half at this speed, from events and from dark frames.
    own_noise: float = 0.6
    dark_own_noise: float = 0.3
    # A thing that moves on its own may be this far from where it last changed the picture.
    mover_reach: int = 5
    # An object that leaves the picture faster than this, beyond the others, does so on its own.
    leaving_speed: float = 0.6
    # No velocity is believed beyond this shift, and this turn or stretch, for each window.
    fastest: float = 16.0
    fastest_deformation: float = 0.15


TUNING = Tuning()
# A detection can be carried forward through this many windows.
HISTORY_WINDOWS = 2 * MAX_DETECTION_WINDOWS
_PROBES = np.array([[x * GRID.width, y * GRID.height, 1] for x in (0.2, 0.8) for y in (0.2, 0.8)]).T


class _Step(NamedTuple):
    """What one window showed. Without a `pair` of pyramids, every velocity stays as it was.

    `lag` is how many windows lay between the earlier pyramid and the last window's end. `scene`
    and `last_scene` are the scene's velocity in this window and the last.
    """

    end_us: int
    windows: float
    pair: tuple[Pyramid, Pyramid] | None
    lag: float
    scene: Array
    last_scene: Array
    is_still: bool


class MotionEstimator:
    """Takes windows in order.

    `pose` is the 3x3 matrix by which the scene as a whole has moved since the start, and `travel`
    is the length of its path in cells. `frame` and `events` are the newest pyramids, if any.
    """

    def __init__(self) -> None:
        self.pose, self.travel = np.eye(3), 0.0
        self.frame: Pyramid | None = None
        self.events: Pyramid | None = None
        self._velocity = self._unseen_velocity = np.zeros((2, 3))
        self._steps: deque[_Step] = deque(maxlen=HISTORY_WINDOWS)
        self._path: deque[tuple[int, Array, float]] = deque(maxlen=HISTORY_WINDOWS + 12)
        self._last: Window | None = None
        self._source: Frame | None = None
        self._small: Array | None = None
        self._frame_interval_us = self._events_moved_us = 0
        self._is_still = False

    def advance(
        self,
        window: Window,
        measured: Sequence[MaskTemplate],
        others: Sequence[MaskTemplate],
        changed: Array | None = None,
    ) -> bool:
        """Moves the templates to the window's end, and says whether anything moved at all.

        The `others` cannot be seen, and go with the rest. `changed` marks the cells in which
        the scene's motion did not explain the last pictures.
        """
        last, self._last = self._last or window, window
        pair = self._choose_pair(window, last)
        lag = (last.end_us - pair[0].stamp_us) / WINDOW_US if pair else 0.0
        windows, last_scene = (window.end_us - last.end_us) / WINDOW_US, self._velocity
        if self._is_still:
            self._velocity = np.zeros((2, 3))
        elif pair:
            self._velocity = self._measure_scene(pair, _points_before(measured, lag), changed)
        step = _Step(window.end_us, windows, pair, lag, self._velocity, last_scene, self._is_still)
        self._steps.append(step)
        _move(measured, step)
        if not self._is_still:
            matrix = _matrices(self._velocity, last_scene, step)
            self.pose = matrix @ self.pose
            self.travel += float(np.hypot(*(matrix @ _PROBES - _PROBES)[:2]).mean())
            self._move_unseen(others, self._consensus(measured), step)
        else:
            self._unseen_velocity = self._velocity
            for template in others:
                template.velocity = self._velocity
        self._path.append((window.end_us, self.pose, self.travel))
        return not self._is_still

    def carry(self, templates: Sequence[MaskTemplate], since_us: int) -> None:
        """Brings templates from the end of an earlier window to the present."""
        steps = [step for step in self._steps if step.end_us > since_us]
        for template in templates:
            template.velocity = steps[0].last_scene if steps else self._velocity
        for step in steps:
            _move(templates, step)

    @property
    def frame_blur(self) -> float:
        """How many cells the view may have moved by while the newest frame was exposed."""
        assert self._source
        # A driver does not give the exposure, and slow frames usually have a long one.
        half_us = max(self._source.exposure_us, self._frame_interval_us // 2) // 2
        start, end = (self._source.mid_exposure_us + side * half_us for side in (-1, 1))
        return self.travel_since(start) - self.travel_since(end)

    def pose_at(self, stamp_us: int) -> Array:
        return np.asarray(self._interpolate(stamp_us, 1))

    def travel_since(self, stamp_us: int) -> float:
        return abs(self.travel - float(self._interpolate(stamp_us, 2)))

    def _interpolate(self, stamp_us: int, column: int) -> Array:
        later = self._path[-1]
        for earlier in reversed(self._path):
            if earlier[0] <= stamp_us:
                break
            later = earlier
        share = (stamp_us - earlier[0]) / (later[0] - earlier[0]) if later is not earlier else 0
        return np.asarray((1 - share) * earlier[column] + share * later[column])

    def _choose_pair(self, window: Window, last: Window) -> tuple[Pyramid, Pyramid] | None:
        """Frames show motion best if they are frequent and bright, and otherwise events do."""
        frame, events = self.frame, self.events
        is_new, is_same = self._take_frame(window.frame)
        has_good_frames = (
            self.frame is not None
            and shows_more_than_noise(self.frame)
            and 0 < self._frame_interval_us <= TUNING.longest_frame_interval_us
            and window.end_us - self.frame.stamp_us <= TUNING.longest_frame_interval_us
        )
        self.events = None
        if not has_good_frames and shows_motion(window):
            self.events, self._is_still = event_pyramid(window), False
            self._events_moved_us = window.end_us
            if last is window:
                return None
            return events or event_pyramid(last), self.events
        # Motion that events have already shown must not be counted again.
        is_counted = frame is not None and frame.stamp_us < self._events_moved_us
        if not (frame and self.frame) or (is_counted and not has_good_frames):
            self._is_still = True
        elif is_new:
            self._is_still = is_same
            return None if is_same else (frame, self.frame)
        return None

    def _take_frame(self, frame: Frame | None) -> tuple[bool, bool]:
        """Says whether the frame is new, and whether it shows the same as the pyramid in hand.

        That pyramid is then kept, so that a slow creep adds up until it shows.
        """
        earlier, self._source = self._source, frame
        if frame is None:
            self.frame = self._small = None
            return False, False
        if earlier and earlier.mid_exposure_us == frame.mid_exposure_us:
            return False, False
        # A first frame has no pace yet, and nothing to be compared with.
        self._frame_interval_us = frame.mid_exposure_us - (earlier or frame).mid_exposure_us
        small = shrink_frame(frame)
        if (
            self.frame
            and self._small is not None
            and self._is_slow()
            and _is_same(self._small, small)
        ):
            self.frame = self.frame._replace(stamp_us=frame.mid_exposure_us)
            return True, True
        self.frame, self._small = frame_pyramid(small, frame.mid_exposure_us), small
        return True, False

    def _move_unseen(self, templates: Sequence[MaskTemplate], velocity: Array, step: _Step) -> None:
        earlier, self._unseen_velocity = self._unseen_velocity, velocity
        matrix = _matrices(velocity, earlier, step)
        for template in templates:
            own = np.zeros((3, 3))
            if not template.is_in_view:
                own[:2, 2] = (template.velocity - earlier) @ template.centre
                # One that left the picture on its own flies on, so that its id goes to no other.
                own *= np.hypot(*own[:2, 2]) > TUNING.leaving_speed
            template.pose, template.velocity = (matrix + own) @ template.pose, velocity + own[:2]

    def _consensus(self, templates: Sequence[MaskTemplate]) -> Array:
        """Returns the velocity that most of these objects agree on, which hidden ones then take.

        The scene's own fit can stretch to take in a gripper, and would then carry them off.
        """
        if not templates:
            return self._velocity
        velocities = np.array([template.velocity for template in templates])
        centres = np.array([template.centre for template in templates])
        if len(templates) % 2 == 0:
            # The last result breaks a tie.
            velocities = np.concatenate([velocities, self._unseen_velocity[None]])
            centres = np.concatenate([centres, centres[:1]])
        middle = len(velocities) // 2
        agreed: Array = np.sort(velocities, axis=0)[middle]
        agreed[:, 2] += np.sort((velocities - agreed) @ centres[..., None], axis=0)[middle, :, 0]
        return agreed

    def _is_slow(self) -> bool:
        return bool(np.abs(self._velocity @ _PROBES).max() < 0.1)

    def _measure_scene(
        self, pair: tuple[Pyramid, Pyramid], points: Array, changed: Array | None
    ) -> Array:
        predicted = self._velocity
        if pair[1].is_events:
            # Events on a few objects alone come from those objects, and not from the camera.
            if 2 * np.count_nonzero(_is_quiet(pair[1], points)) >= max(len(points), 1):
                return np.zeros((2, 3))
            # The rate of events follows the speed.
            predicted = predicted * min(pair[1].strength / (pair[0].strength + 1e-6), 1)
        span, (points, excluded) = _span(pair), _without_movers(points, changed)
        assert self._last
        aspect = self._last.size.width / GRID.width * GRID.height / self._last.size.height
        motion = align_scene(*pair, points, predicted * span, excluded, aspect)
        return _plausible(motion / span, np.zeros((2, 3)))


def _without_movers(points: Array, changed: Array | None) -> tuple[Array, Array | None]:
    """Returns the points of the objects that are clear of any change, and the cells that are not.

    On a plain table, a gripper's edge would otherwise pass for the scene. If most objects have
    changed, it is the scene's motion that was wrong, and nothing is left out.
    """
    if changed is None or len(points) == 0:
        return points, None
    near = cv2.dilate(changed.view(np.uint8), np.ones((2 * TUNING.mover_reach + 1,) * 2, np.uint8))
    is_clear = cv2.remap(near, points[..., :2].copy(), None, cv2.INTER_NEAREST).mean(axis=1) < 0.25
    return (points[is_clear], near > 0) if is_clear.mean() >= 0.5 else (points, None)


def _move(templates: Sequence[MaskTemplate], step: _Step) -> None:
    if not templates or step.is_still:
        for template in templates:
            template.velocity = step.scene
        return
    velocities = earlier = np.array([template.velocity for template in templates])
    if step.pair:
        points, span = _points_before(templates, step.lag), _span(step.pair)
        predicted = step.scene + TUNING.momentum * (earlier - step.last_scene)
        # Only the shift is predicted, because a wrong stretch would otherwise feed on itself.
        centres = points.mean(axis=1)[..., None]
        own_shifts = (predicted - step.scene) @ centres
        predicted[:] = step.scene
        predicted[:, :, 2:] += own_shifts
        velocities = _plausible(
            align_objects(*step.pair, points, predicted * span) / span, step.scene
        )
        if step.pair[1].is_events or step.pair[1].strength < DARK_MEAN:
            own = velocities - step.scene
            squares = ((own @ centres) ** 2).sum(axis=1, keepdims=True)
            noise = TUNING.own_noise if step.pair[1].is_events else TUNING.dark_own_noise
            velocities = step.scene + own * squares**2 / (squares**2 + noise**4)
        if step.pair[1].is_events:
            velocities[_is_quiet(step.pair[1], points)] = step.scene
    matrices = _matrices(velocities, earlier, step)
    for template, matrix, velocity in zip(templates, matrices, velocities, strict=True):
        template.pose, template.velocity = matrix @ template.pose, velocity


def _matrices(velocities: Array, earlier: Array, step: _Step) -> Array:
    """Returns the 3x3 matrices from the last window's end to this one's.

    The time since the earlier pyramid had been bridged at the earlier velocity, which this corrects.
    """
    matrices = np.zeros((*velocities.shape[:-2], 3, 3))
    matrices[..., :2, :] = velocities * step.windows + (velocities - earlier) * step.lag
    return matrices + np.eye(3)


def _points_before(templates: Sequence[MaskTemplate], lag: float) -> Array:
    """Returns (K, POINTS, 3): where the templates' points were so many windows ago."""
    if not templates:
        return np.zeros((0, POINTS, 3), np.float32)
    poses = np.array([template.pose for template in templates])
    if lag:
        poses[:, :2] -= lag * np.array([template.velocity for template in templates]) @ poses
    points = np.array([template.points for template in templates])
    return np.asarray(points @ poses.transpose(0, 2, 1).astype(np.float32))


def _span(pair: tuple[Pyramid, Pyramid]) -> float:
    return max(pair[1].stamp_us - pair[0].stamp_us, 1) / WINDOW_US


def _plausible(velocities: Array, fallback: Array) -> Array:
    shifts = np.abs(velocities @ _PROBES).min(axis=-1).max(axis=-1)
    deformations = np.abs(velocities[..., :2]).max(axis=(-2, -1))
    is_plausible = (shifts < TUNING.fastest) & (deformations < TUNING.fastest_deformation)
    return np.where(is_plausible[..., None, None], velocities, fallback)


def _is_quiet(events: Pyramid, points: Array) -> Array:
    if len(points) == 0:
        return np.zeros(0, bool)
    places = points[..., :2] * np.float32(0.5)
    level = events.levels[-1]
    values = cv2.remap(level, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    counts = (values[..., 0] ** 2).mean(axis=1) - level[..., 0].min() ** 2
    return np.asarray(counts < TUNING.quiet_share * min(counts.max(), 1))


def _is_same(first: Array, second: Array) -> bool:
    """A change of exposure, or a lamp's flicker, does not count."""
    means = cv2.mean(first)[0] + 1, cv2.mean(second)[0] + 1
    change = cv2.pyrDown(cv2.addWeighted(first, 1 / means[0], second, -1 / means[1], 0))
    sizes = np.abs(change)
    sample = np.sort(sizes[::4, ::4], axis=None)
    sigma = 1.5 * sample.item(len(sample) // 2)
    return bool(sizes.max() < TUNING.still_contrast + TUNING.still_sigmas * sigma)
