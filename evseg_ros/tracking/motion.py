"""Moves mask templates from window to window, by the motion that frames or events show.

A velocity is a motion, as `alignment` defines it, for each 25 ms.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cells import square
from evseg_ros.settings import MAX_DETECTION_WINDOWS
from evseg_ros.tracking.alignment import POINTS, align_objects, align_scene
from evseg_ros.tracking.pairs import Pair, PairChooser
from evseg_ros.tracking.pyramids import DARK_MEAN, GRID, Pyramid
from evseg_ros.tracking.scene_path import PROBES, ScenePath
from evseg_ros.tracking.templates import MaskTemplate
from evseg_ros.windows.window import WINDOW_US, Window


@dataclass(frozen=True)
class Tuning:
    """Lengths are in cells. These were tuned on swaying photos and on rendered scans."""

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
    # Objects agree on a velocity if they are within about this of it.
    agreeing_speed: float = 0.4
    # A scene that is slower than this may be standing still.
    slow_speed: float = 0.1
    # No motion between two pictures is believed beyond this shift, or this turn or stretch.
    largest_shift: float = 16.0
    largest_deformation: float = 0.2


TUNING = Tuning()
# A detection can be carried forward through this many windows.
HISTORY_WINDOWS = 2 * MAX_DETECTION_WINDOWS
# Objects that lie closer together than this many cells say little about a turn or a zoom.
_LEAST_SPREAD = 5.0
_IDENTITY = np.eye(3)


class _Step(NamedTuple):
    """What one window showed. Without a `pair` of pyramids, every velocity stays as it was.

    `lag` is how many windows lay between the earlier pyramid and the last window's end. `scene`
    and `last_scene` are the scene's velocity in this window and the last. `agreed` is the velocity
    that most objects had in the last. It `is_calm` if the picture has not changed of late.
    """

    end_us: int
    windows: float
    pair: Pair | None
    lag: float
    scene: Array
    last_scene: Array
    agreed: Array
    is_still: bool
    is_calm: bool


class MotionEstimator:
    """Takes windows in order. `pictures` has the newest pyramids, and `path` the scene's motion."""

    def __init__(self) -> None:
        self.pictures, self.path = PairChooser(), ScenePath(HISTORY_WINDOWS)
        self._velocity = self._unseen_velocity = np.zeros((2, 3))
        self._steps: deque[_Step] = deque(maxlen=HISTORY_WINDOWS)
        self._last: Window | None = None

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
        is_slow = bool(np.abs(self._velocity @ PROBES).max() < TUNING.slow_speed)
        pair, is_still = self.pictures.take(window, last, is_slow=is_slow), self.pictures.is_still
        lag = (last.end_us - pair[0].stamp_us) / WINDOW_US if pair else 0.0
        windows, last_scene = (window.end_us - last.end_us) / WINDOW_US, self._velocity
        if is_still:
            self._velocity = self._unseen_velocity = np.zeros((2, 3))
        elif pair:
            aspect = window.size.width / GRID.width * GRID.height / window.size.height
            self._velocity = self._measure_scene(
                pair, _points_before(measured, lag), changed, aspect
            )
        velocities = self._velocity, last_scene, self._unseen_velocity
        step = _Step(window.end_us, windows, pair, lag, *velocities, is_still, changed is None)
        self._steps.append(step)
        _move([*measured, *others] if is_still else measured, step)
        if not is_still:
            self._move_unseen(
                others, self._consensus(measured) if pair else self._unseen_velocity, step
            )
        self.path.add(window.end_us, None if is_still else _matrices(step.scene, last_scene, step))
        return not is_still

    def carrier(
        self, since_us: int, *, is_start: bool = True
    ) -> Callable[[Sequence[MaskTemplate]], None]:
        """Returns a function that brings templates from the end of an earlier window to this one's.

        Any thread may call it, also after further windows have come. At the start of their way,
        templates take the scene's velocity. Later they keep their own.
        """
        steps = [step for step in self._steps if step.end_us > since_us]
        velocity = steps[0].last_scene if steps else self._velocity

        def carry(templates: Sequence[MaskTemplate]) -> None:
            for template in templates if is_start else ():
                template.velocity = velocity
            for step in steps:
                _move(templates, step)

        return carry

    def _move_unseen(self, templates: Sequence[MaskTemplate], velocity: Array, step: _Step) -> None:
        earlier, self._unseen_velocity = self._unseen_velocity, velocity
        matrix = _matrices(velocity, earlier, step)
        for template in templates:
            if not template.is_in_view:
                own = np.zeros((3, 3))
                own[:2, 2] = (template.velocity - earlier) @ template.centre
                # One that left the picture on its own flies on, so that its id goes to no other.
                if np.hypot(*own[:2, 2]) > TUNING.leaving_speed:
                    template.pose, template.velocity = (
                        (matrix + own) @ template.pose,
                        velocity + own[:2],
                    )
                    continue
            template.pose, template.velocity = matrix.dot(template.pose), velocity

    def _consensus(self, templates: Sequence[MaskTemplate]) -> Array:
        """Returns the velocity that most of these objects agree on, which hidden ones then take.

        The scene's own fit can turn to take in a gripper, and would then carry them off.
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
        if len(templates) < 3:
            return agreed
        # The objects' shifts show a turn or a zoom far better than each one's own outline does.
        # Two objects are too few, because some turn and zoom would fit any two shifts.
        centres = centres[: len(templates)]
        errors = ((velocities[: len(templates)] - agreed) @ centres[..., None])[..., 0] @ (1, 1j)
        weights = (1 + np.abs(errors / TUNING.agreeing_speed) ** 2) ** -2 + 1e-9
        places = centres @ (1, 1j, 0)
        mean = weights @ places / weights.sum()
        arms = weights * (places - mean).conj()
        turn = arms @ errors / (arms @ (places - mean) + _LEAST_SPREAD**2)
        correction = np.array([turn, 1j * turn, weights @ errors / weights.sum() - turn * mean])
        return np.asarray(agreed + np.array([correction.real, correction.imag]))

    def _measure_scene(
        self, pair: Pair, points: Array, changed: Array | None, aspect: float
    ) -> Array:
        predicted = self._velocity
        if pair[1].is_events:
            # Events on a few objects alone come from those objects, and not from the camera.
            if 2 * np.count_nonzero(_is_quiet(pair[1], points)) >= max(len(points), 1):
                return np.zeros((2, 3))
            # The rate of events follows the speed.
            predicted = predicted * min(pair[1].strength / (pair[0].strength + 1e-6), 1)
        span, (points, excluded) = _span(pair), _without_movers(points, changed)
        motion = align_scene(*pair, points, predicted * span, excluded, aspect)
        return _velocities(motion, span, np.zeros((2, 3)))


def _without_movers(points: Array, changed: Array | None) -> tuple[Array, Array | None]:
    """Returns the points of the objects that are clear of any change, and the cells that are not.

    On a plain table, a gripper's edge would otherwise pass for the scene. If most objects have
    changed, it is the scene's motion that was wrong, and nothing is left out.
    """
    if changed is None or len(points) == 0:
        return points, None
    near = cv2.dilate(changed.view(np.uint8), square(TUNING.mover_reach))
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
        centres = points.mean(axis=1)[..., None]
        is_noisy = step.pair[1].is_events or step.pair[1].strength < DARK_MEAN
        # An object's own stretch is not predicted, because a wrong one would feed on itself.
        predicted = np.repeat((step.scene if is_noisy else step.agreed)[None], len(points), axis=0)
        shifts = (step.scene + TUNING.momentum * (earlier - step.last_scene)) @ centres
        predicted[:, :, 2:] += shifts - predicted @ centres
        is_calm = (
            step.is_calm and np.abs(shifts - step.scene @ centres).max() < TUNING.agreeing_speed
        )
        motions = align_objects(*step.pair, points, predicted * span, is_calm=is_calm)
        velocities = _velocities(motions, span, step.scene)
        if is_noisy:
            own = velocities - step.scene
            squares = ((own @ centres) ** 2).sum(axis=1, keepdims=True)
            noise = TUNING.own_noise if step.pair[1].is_events else TUNING.dark_own_noise
            velocities = step.scene + own * squares**2 / (squares**2 + noise**4)
        if step.pair[1].is_events:
            velocities[_is_quiet(step.pair[1], points)] = step.scene
    poses = _matrices(velocities, earlier, step) @ np.array([t.pose for t in templates])
    for template, pose, velocity in zip(templates, poses, velocities, strict=True):
        template.pose, template.velocity = pose, velocity


def _matrices(velocities: Array, earlier: Array, step: _Step) -> Array:
    """Returns the 3x3 matrices from the last window's end to this one's.

    The time since the earlier pyramid was bridged at the earlier velocity, and is corrected here.
    """
    matrices = np.zeros((*velocities.shape[:-2], 3, 3))
    matrices[..., :2, :] = velocities * step.windows + (velocities - earlier) * step.lag
    return matrices + _IDENTITY


def _points_before(templates: Sequence[MaskTemplate], lag: float) -> Array:
    """Returns (K, POINTS, 3): where the templates' points were so many windows ago."""
    if not templates:
        return np.zeros((0, POINTS, 3), np.float32)
    poses = np.array([template.pose for template in templates])
    if lag:
        poses[:, :2] -= lag * np.array([template.velocity for template in templates]) @ poses
    points = np.array([template.points for template in templates])
    return np.asarray(points @ poses.transpose(0, 2, 1).astype(np.float32))


def _span(pair: Pair) -> float:
    return max(pair[1].stamp_us - pair[0].stamp_us, 1) / WINDOW_US


def _velocities(motions: Array, span: float, fallback: Array) -> Array:
    """Converts motions over so many windows. One that is NaN, or too large, gets the fallback."""
    shifts = np.abs(motions @ PROBES).min(axis=-1).max(axis=-1)
    deformations = np.abs(motions[..., :2]).max(axis=(-2, -1))
    is_plausible = (shifts < TUNING.largest_shift) & (deformations < TUNING.largest_deformation)
    return np.where(is_plausible[..., None, None], motions / span, fallback)


def _is_quiet(events: Pyramid, points: Array) -> Array:
    if len(points) == 0:
        return np.zeros(0, bool)
    places = points[..., :2] * np.float32(0.5)
    level = events.levels[-1]
    values = cv2.remap(level, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    counts = (values[..., 0] ** 2).mean(axis=1) - level[..., 0].min() ** 2
    return np.asarray(counts < TUNING.quiet_share * min(counts.max(), 1))
