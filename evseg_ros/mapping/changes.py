"""Notices, in every window, where the scene no longer looks as it did a moment ago."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cells import square
from evseg_ros.mapping.pictures import Pinhole, is_event_counts
from evseg_ros.mapping.quick import median


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # Pictures are shrunk by this factor, which also averages away noise. All pixels below are those
    # of the shrunk picture.
    shrink_factor: int = 3
    # The earlier frame is replaced once the view has shifted this far.
    renewal_shift_px: float = 3.0
    # A pixel has changed if it differs by this share of its brightness plus this many standard
    # deviations of the noise.
    min_contrast: float = 0.12
    noise_sigmas: float = 5.0
    # Without frames, a pixel has changed if its mean count of events exceeds this.
    min_events: float = 0.5
    # A change needs this many pixels. It needs more while the camera moves, as tall things then
    # uncover a few pixels in every frame.
    min_pixels: int = 3
    min_moving_pixels: int = 12


TUNING = Tuning()
_WARP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class _EarlierFrame(NamedTuple):
    picture: Array
    pose: Array
    was_at_rest: bool


class SceneChangeDetector:
    """Compares each frame with an earlier one from nearly the same place.

    While the camera rests, the earlier frame is kept, so that a slow creep adds up until it shows.
    The frames are compared as small pictures, whose intrinsic matrix is `matrix`.
    """

    def __init__(self, pinhole: Pinhole) -> None:
        self._pinhole = pinhole
        self._earlier: _EarlierFrame | None = None
        self._size = tuple(side // TUNING.shrink_factor for side in pinhole.size)
        shrink = np.diag([1 / TUNING.shrink_factor, 1 / TUNING.shrink_factor, 1])
        shrink[:2, 2] = (1 / TUNING.shrink_factor - 1) / 2
        self.matrix = shrink @ pinhole.matrix
        self.inverse = np.linalg.inv(self.matrix)
        grid = np.dstack(np.meshgrid(*map(np.arange, self._size)))
        middles = (TUNING.shrink_factor * grid + TUNING.shrink_factor // 2).astype(np.float32)
        self._places = pinhole.on_sensor(middles)
        is_valid = cv2.remap(pinhole.is_valid.view(np.uint8), middles, None, cv2.INTER_NEAREST)
        self._blank = np.where(cv2.erode(is_valid, square(1)), 0, np.nan).astype(np.float32)

    def shrink(self, labels: Array) -> Array:
        """Converts masks to the small picture's pixels."""
        return cv2.remap(labels, self._places, None, cv2.INTER_NEAREST)

    def changes(self, image: Array, pose: Array, height: float, *, at_rest: bool) -> Array | None:
        """Marks the changed pixels of the small picture, or returns None if there are none.

        `height` is the height of a level plane through the objects.
        """
        side = round(TUNING.shrink_factor / self._pinhole.scale) + 1
        picture = cv2.remap(cv2.blur(image, (side, side)), self._places, None, cv2.INTER_LINEAR)
        picture = picture.astype(np.float32)
        if picture.ndim == 3:
            picture = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        picture += self._blank
        if is_event_counts(image):
            # A camera at rest gives events only where something moves.
            return (
                _without_specks(picture > TUNING.min_events, TUNING.min_pixels) if at_rest else None
            )
        earlier, new = self._earlier, _EarlierFrame(picture, pose, at_rest)
        if earlier is None:
            self._earlier = new
            return None
        homography = self._homography(earlier.pose, pose, height)
        middle = homography @ self.matrix[:, 2]
        shift_px = float(np.hypot(*(middle[:2] / middle[2] - self.matrix[:2, 2])))
        expected = cv2.warpPerspective(
            earlier.picture, homography, self._size, flags=_WARP, borderValue=np.nan
        )
        # While the camera moves, parallax and the clock's error shift everything a little.
        tolerance_px = (
            0 if at_rest and earlier.was_at_rest else 2 + int(shift_px / TUNING.renewal_shift_px)
        )
        min_pixels = TUNING.min_moving_pixels if tolerance_px else TUNING.min_pixels
        is_changed = _without_specks(_differs(picture, expected, tolerance_px), min_pixels)
        if (
            is_changed is not None
            or shift_px > TUNING.renewal_shift_px
            or at_rest != earlier.was_at_rest
        ):
            self._earlier = new
        return is_changed

    def _homography(self, earlier: Array, now: Array, height: float) -> Array:
        rays = now[:3, :3] @ self.inverse
        drop_m = min(height - now[2, 3], -0.05)
        moved = rays + (now[:3, 3:] - earlier[:3, 3:]) * (rays[2] / drop_m)
        return np.asarray(self.matrix @ earlier[:3, :3].T @ moved)


def _differs(picture: Array, expected: Array, tolerance_px: int) -> Array:
    """Marks the pixels that differ. A change of exposure or of the whole light does not count."""
    is_shared = picture + expected >= 0
    now, before = (image[::3, ::3][is_shared[::3, ::3]] for image in (picture, expected))
    if len(now) < 20:
        return np.zeros(picture.shape, bool)
    gain = median(now / (before + 1))
    noise_floor = TUNING.noise_sigmas * 1.5 * median(np.abs(now - gain * before)) + 0.01 * median(
        now
    )
    picture, expected = np.fmax(picture, 0), np.fmax(expected, 0) * gain
    excess, kernel = cv2.absdiff(picture, expected), square(tolerance_px)
    if tolerance_px:
        # Each picture is tested against the other's range of values nearby. Testing both ways finds
        # what has come as well as what has gone.
        excess = cv2.max(_outside(picture, expected, kernel), _outside(expected, picture, kernel))
        is_shared = cv2.erode(is_shared.view(np.uint8), kernel) > 0
    return np.asarray(
        (excess > TUNING.min_contrast * cv2.max(picture, expected) + noise_floor) & is_shared
    )


def _outside(picture: Array, other: Array, kernel: Array) -> Array:
    return cv2.max(picture - cv2.dilate(other, kernel), cv2.erode(other, kernel) - picture)


def _without_specks(is_changed: Array, min_pixels: int) -> Array | None:
    """Drops lone pixels, which are noise or glints."""
    marks = is_changed.view(np.uint8)
    if cv2.countNonZero(marks) < min_pixels:
        return None
    is_patch = is_changed & (cv2.boxFilter(marks, -1, (5, 5), normalize=False) >= 4)
    return is_patch if np.count_nonzero(is_patch) >= min_pixels else None
