"""Notices, in every window, where the scene no longer looks as it did a moment ago."""

from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cells import square
from evseg_ros.mapping.pictures import Pinhole, is_event_counts
from evseg_ros.mapping.quick import median

# Pictures are compared at this fraction of their size, which also averages away noise.
_SHRINK = 3
# The picture to compare with is renewed once the view has shifted by this many of its pixels.
_RENEW_PX = 3.0
# A pixel has changed if it is off by this share of its brightness, and so many times the noise.
_MIN_CONTRAST, _NOISE_SIGMAS = 0.12, 5.0
_MIN_EVENTS = 0.5
# While the camera moves, tall things uncover a few pixels in every frame.
_MIN_PIXELS, _MIN_MOVING_PIXELS = 3, 12
_WARP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class _Anchor(NamedTuple):
    picture: Array
    pose: Array
    was_at_rest: bool


class SceneChangeDetector:
    """Compares each frame with an earlier one from nearly the same place.

    At rest that frame is kept, so that a slow creep adds up until it shows.
    """

    def __init__(self, pinhole: Pinhole) -> None:
        self._pinhole = pinhole
        self._anchor: _Anchor | None = None
        self._size = tuple(side // _SHRINK for side in pinhole.size)
        shrink = np.diag([1 / _SHRINK, 1 / _SHRINK, 1])
        shrink[:2, 2] = (1 / _SHRINK - 1) / 2
        self.matrix = shrink @ pinhole.matrix
        self.inverse = np.linalg.inv(self.matrix)
        grid = np.dstack(np.meshgrid(*map(np.arange, self._size)))
        middles = (_SHRINK * grid + _SHRINK // 2).astype(np.float32)
        self._places = pinhole.on_sensor(middles)
        is_valid = cv2.remap(pinhole.is_valid.view(np.uint8), middles, None, cv2.INTER_NEAREST)
        self._blank = np.where(cv2.erode(is_valid, square(1)), 0, np.nan).astype(np.float32)

    def shrink(self, labels: Array) -> Array:
        """Converts masks to the small picture's pixels."""
        return cv2.remap(labels, self._places, None, cv2.INTER_NEAREST)

    def changes(self, image: Array, pose: Array, height: float, *, at_rest: bool) -> Array | None:
        """Marks the changed pixels of a small picture with `matrix`, or returns None if none is.

        `height` is that of a level plane through the objects.
        """
        side = round(_SHRINK / self._pinhole.scale) + 1
        picture = cv2.remap(cv2.blur(image, (side, side)), self._places, None, cv2.INTER_LINEAR)
        picture = picture.astype(np.float32)
        if picture.ndim == 3:
            picture = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        picture += self._blank
        if is_event_counts(image):
            # A camera at rest gives events only where something moves.
            return _patches(picture > _MIN_EVENTS, _MIN_PIXELS) if at_rest else None
        anchor, new = self._anchor, _Anchor(picture, pose, at_rest)
        if anchor is None:
            self._anchor = new
            return None
        homography = self._homography(anchor.pose, pose, height)
        middle = homography @ self.matrix[:, 2]
        shift_px = float(np.hypot(*(middle[:2] / middle[2] - self.matrix[:2, 2])))
        expected = cv2.warpPerspective(
            anchor.picture, homography, self._size, flags=_WARP, borderValue=np.nan
        )
        # While the camera moves, parallax and the clock's error shift everything a little.
        slack_px = 0 if at_rest and anchor.was_at_rest else 2 + int(shift_px / _RENEW_PX)
        least = _MIN_MOVING_PIXELS if slack_px else _MIN_PIXELS
        is_changed = _patches(_differs(picture, expected, slack_px), least)
        if is_changed is not None or shift_px > _RENEW_PX or at_rest != anchor.was_at_rest:
            self._anchor = new
        return is_changed

    def _homography(self, earlier: Array, now: Array, height: float) -> Array:
        rays = now[:3, :3] @ self.inverse
        drop_m = min(height - now[2, 3], -0.05)
        moved = rays + (now[:3, 3:] - earlier[:3, 3:]) * (rays[2] / drop_m)
        return np.asarray(self.matrix @ earlier[:3, :3].T @ moved)


def _differs(picture: Array, expected: Array, slack_px: int) -> Array:
    """A change of exposure or of the light as a whole does not count."""
    is_shared = picture + expected >= 0
    now, before = (image[::3, ::3][is_shared[::3, ::3]] for image in (picture, expected))
    if len(now) < 20:
        return np.zeros(picture.shape, bool)
    gain = median(now / (before + 1))
    floor = _NOISE_SIGMAS * 1.5 * median(np.abs(now - gain * before)) + 0.01 * median(now)
    picture, expected = np.fmax(picture, 0), np.fmax(expected, 0) * gain
    excess, kernel = cv2.absdiff(picture, expected), square(slack_px)
    if slack_px:
        # Each picture must lie within the other's range nearby, which finds what came and went.
        excess = cv2.max(_outside(picture, expected, kernel), _outside(expected, picture, kernel))
        is_shared = cv2.erode(is_shared.view(np.uint8), kernel) > 0
    return np.asarray((excess > _MIN_CONTRAST * cv2.max(picture, expected) + floor) & is_shared)


def _outside(picture: Array, other: Array, kernel: Array) -> Array:
    return cv2.max(picture - cv2.dilate(other, kernel), cv2.erode(other, kernel) - picture)


def _patches(is_changed: Array, least: int) -> Array | None:
    """Drops lone pixels, which are noise or glints."""
    marks = is_changed.view(np.uint8)
    if cv2.countNonZero(marks) < least:
        return None
    is_patch = is_changed & (cv2.boxFilter(marks, -1, (5, 5), normalize=False) >= 4)
    return is_patch if np.count_nonzero(is_patch) >= least else None
