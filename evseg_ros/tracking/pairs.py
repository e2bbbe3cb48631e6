"""Chooses the pictures in which each window's motion is measured.

Frames show motion best if they are frequent and not too dark. Otherwise events do.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame
from evseg_ros.tracking.pyramids import (
    Pyramid,
    event_pyramid,
    frame_pyramid,
    quick_median,
    shows_more_than_noise,
    shrink_frame,
)
from evseg_ros.windows.filters import shows_motion
from evseg_ros.windows.window import Window

Pair = tuple[Pyramid, Pyramid]


@dataclass(frozen=True)
class Tuning:
    """These were tuned on swaying photos and on rendered scans, lit and dark."""

    # Frames that come less often give way to events.
    longest_frame_interval_us: int = 55_000
    # Two frames show the same if no part differs by this share of their mean, or by their noise.
    still_contrast: float = 0.03
    still_sigmas: float = 6.0


TUNING = Tuning()
# Independent noise is 0.41 times as large as its second differences. This leaves it some room.
_ROUGHNESS_SHARE = 0.55


class PairChooser:
    """Takes windows in order. `frame` and `events` are the newest window's pyramids, if any.

    It `is_still` if the pictures show that nothing moves.
    """

    def __init__(self) -> None:
        self.frame: Pyramid | None = None
        self.events: Pyramid | None = None
        self.is_still = False
        self._source: Frame | None = None
        self._small: Array | None = None
        self._interval_us = self._events_moved_us = 0

    @property
    def longest_exposure_us(self) -> int:
        """A driver does not give the exposure, and slow frames usually have a long one."""
        return max(self._source.exposure_us if self._source else 0, self._interval_us // 2)

    def take(self, window: Window, last: Window, *, is_slow: bool) -> Pair | None:
        """Returns the two pyramids that show the motion since the `last` window, if any do.

        Unless the scene `is_slow`, no time is spent on asking whether it stands still.
        """
        frame, events = self.frame, self.events
        is_new, is_same = self._take_frame(window.frame, is_slow=is_slow)
        has_good_frames = (
            self.frame is not None
            and shows_more_than_noise(self.frame)
            and 0 < self._interval_us <= TUNING.longest_frame_interval_us
            and window.end_us - self.frame.stamp_us <= TUNING.longest_frame_interval_us
        )
        self.events = None
        if not has_good_frames and shows_motion(window):
            self.events, self.is_still = event_pyramid(window), False
            self._events_moved_us = window.end_us
            if last is window:
                return None
            return events or event_pyramid(last), self.events
        # Motion that events have already shown must not be counted again.
        is_counted = frame is not None and frame.stamp_us < self._events_moved_us
        if not (frame and self.frame) or (is_counted and not has_good_frames):
            self.is_still = True
        elif is_new:
            self.is_still = is_same
            return None if is_same else (frame, self.frame)
        return None

    def _take_frame(self, frame: Frame | None, *, is_slow: bool) -> tuple[bool, bool]:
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
        self._interval_us = frame.mid_exposure_us - (earlier or frame).mid_exposure_us
        small = shrink_frame(frame)
        if self.frame and self._small is not None and is_slow and _is_same(self._small, small):
            self.frame = self.frame._replace(stamp_us=frame.mid_exposure_us)
            return True, True
        self.frame, self._small = frame_pyramid(small, frame.mid_exposure_us), small
        return True, False


def _is_same(first: Array, second: Array) -> bool:
    """A change of exposure, or a lamp's flicker, does not count."""
    means = cv2.mean(first)[0] + 1, cv2.mean(second)[0] + 1
    change = cv2.pyrDown(cv2.addWeighted(first, 1 / means[0], second, -1 / means[1], 0))
    sizes, coarse = np.abs(change), change[::2, ::2]
    # A smooth pattern that moves changes every pixel too. Only noise is as rough as it is large.
    roughness = max(quick_median(np.abs(np.diff(coarse, 2, axis))) for axis in (0, 1))
    sigma = 1.5 * min(quick_median(sizes[::4, ::4]), _ROUGHNESS_SHARE * roughness)
    return bool(sizes.max() < TUNING.still_contrast + TUNING.still_sigmas * sigma)
