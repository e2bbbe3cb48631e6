"""Finds where the picture differs from the last keyframe by more than the camera's motion explains."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.tracking.motion import MotionEstimator
from evseg_ros.tracking.pyramids import GRID, Pyramid, values_on_grid


@dataclass(frozen=True)
class Tuning:
    """Contrasts are in a pyramid's values. They were tuned on ten swaying photos."""

    frame_contrast: float = 0.06
    frame_sigmas: float = 4.0
    event_contrast: float = 0.9
    # Parallax moves tall things by up to a cell for each so many cells that the view has moved.
    cells_for_parallax: float = 8.0
    # An edge in a blurred frame may lie this share of the blur from where a sharp one has it.
    blur_share: float = 0.7


TUNING = Tuning()


class _Reference(NamedTuple):
    values: Array
    pose: Array
    stamp_us: int
    blur: float


class ChangeDetector:
    """Compares frames with frames and events with events. `ignored` marks cells that never count."""

    def __init__(self, motion: MotionEstimator, ignored: Array | None = None) -> None:
        self._motion, self._ignored = motion, ignored
        self._references: dict[bool, _Reference] = {}
        self._compared: tuple[Array, Array | None] | None = None

    def note_keyframe(self) -> None:
        pyramids = filter(None, (self._motion.frame, self._motion.events))
        self._references = {pyramid.is_events: self._reference(pyramid) for pyramid in pyramids}
        self._compared = None

    def in_frame(self) -> Array | None:
        """Marks the changed cells of the newest frame, or returns None if there are none."""
        frame = self._motion.frame
        if frame is None:
            return None
        if not self._compared or self._compared[0] is not frame.levels[0]:
            self._compared = frame.levels[0], self._compare(frame)
        return self._compared[1]

    def in_events(self) -> Array | None:
        """Marks the cells that have events, but had none near them at the keyframe."""
        return self._compare(self._motion.events) if self._motion.events else None

    def _reference(self, pyramid: Pyramid) -> _Reference:
        pose = self._motion.pose_at(pyramid.stamp_us)
        blur = 0.0 if pyramid.is_events else self._motion.frame_blur
        return _Reference(values_on_grid(pyramid), pose, pyramid.stamp_us, blur)

    def _compare(self, pyramid: Pyramid) -> Array | None:
        now = self._reference(pyramid)
        earlier = self._references.setdefault(pyramid.is_events, now)
        if earlier.stamp_us == now.stamp_us:
            return None
        matrix = now.pose @ cv2.invert(earlier.pose)[1]
        expected = cv2.warpAffine(earlier.values, matrix[:2], GRID, borderValue=np.nan)
        is_shared = np.isfinite(expected)
        np.copyto(expected, now.values, where=~is_shared)
        shift = np.abs(matrix[:2] @ _CORNERS - _CORNERS[:2]).max()
        side = 3 + 2 * int(shift / TUNING.cells_for_parallax + TUNING.blur_share * max(now.blur, earlier.blur))
        kernel = np.ones((side, side), np.uint8)
        if pyramid.is_events:
            excess, least = now.values - cv2.dilate(expected, kernel), TUNING.event_contrast
        else:
            gain = _median(now.values[::3, ::3] / (expected[::3, ::3] + np.float32(1e-3)))
            np.multiply(expected, np.float32(gain), out=expected, where=is_shared)
            sigma = 1.5 * _median(np.abs(now.values[::3, ::3] - expected[::3, ::3]))
            least = TUNING.frame_contrast + TUNING.frame_sigmas * sigma
            # Each picture must lie within the other's range nearby, which finds what came and went.
            excess = cv2.max(_outside(now.values, expected, kernel), _outside(expected, now.values, kernel))
        is_changed = (excess > least) & is_shared
        if self._ignored is not None:
            is_changed &= ~self._ignored
        return is_changed if is_changed.any() else None


_CORNERS = np.array([[x * GRID.width, y * GRID.height, 1] for x in (0, 1) for y in (0, 1)]).T


def _outside(picture: Array, other: Array, kernel: Array) -> Array:
    return cv2.max(picture - cv2.dilate(other, kernel), cv2.erode(other, kernel) - picture)


def _median(values: Array) -> float:
    """This takes a fifth of `np.median`'s time."""
    return float(np.sort(values, axis=None).item(values.size // 2))
