"""Queues the events and frames that wait for their windows to close."""

from collections import deque
from itertools import pairwise

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame, join_events
from evseg_ros.windows.window import MAX_FRAME_AGE_US, WINDOW_US

_MAX_FRAMES = 256
_PERIOD_TOLERANCE_US = 1_000


class EventQueue:
    def __init__(self) -> None:
        self.count = 0
        self._batches: list[Array] = []

    def add(self, events: Array) -> None:
        """Adds events, which must be in order of time."""
        self._batches.append(events)
        self.count += len(events)

    def take_before(self, end_us: int) -> Array:
        taken, waiting = [], []
        for batch in self._batches:
            t_us = batch["t_us"]
            if t_us[0] >= end_us:
                waiting.append(batch)
            elif t_us[-1] < end_us:
                taken.append(batch)
            else:
                cut = np.searchsorted(t_us, end_us)
                taken.append(batch[:cut])
                waiting.append(batch[cut:])
        self._batches = waiting
        events = join_events(taken)
        self.count -= len(events)
        return events


class FrameQueue:
    def __init__(self) -> None:
        self._frames: deque[Frame] = deque(maxlen=_MAX_FRAMES)
        self._exposure_ends_us: deque[int] = deque(maxlen=5)
        # The frame period is the shortest recent interval, because a lost frame cannot lengthen
        # that. It is zero while unknown.
        self.period_us = 0

    @property
    def newest(self) -> Frame | None:
        return self._frames[-1] if self._frames else None

    def lost_before(self, frame: Frame) -> int:
        """Returns how many frames of a steady rate are missing just before this frame."""
        if len(self._exposure_ends_us) < 3 or self.period_us <= 0:
            return 0
        periods = (frame.exposure_end_us - self._exposure_ends_us[-1]) / self.period_us
        is_in_phase = abs(periods - round(periods)) * self.period_us <= _PERIOD_TOLERANCE_US
        return max(round(periods) - 1, 0) if is_in_phase else 0

    def add(self, frame: Frame) -> None:
        self._frames.append(frame)
        self._exposure_ends_us.append(frame.exposure_end_us)
        self.period_us = min((b - a for a, b in pairwise(self._exposure_ends_us)), default=0)

    def plan(self, start_us: int) -> tuple[int, Frame | None]:
        """Returns the end of the window that starts here, and the frame that the window uses."""
        end_us = start_us + WINDOW_US
        # This keeps the frame to use and the one before it, which gives the frame interval.
        while len(self._frames) > 2 and self._frames[2].exposure_end_us <= deadline_us(start_us):
            self._frames.popleft()
        usable = [f for f in self._frames if f.exposure_end_us <= deadline_us(start_us)]
        if not usable or end_us - usable[-1].mid_exposure_us > MAX_FRAME_AGE_US:
            return end_us, None
        middle_us = usable[-1].mid_exposure_us
        interval_us = middle_us - usable[-2].mid_exposure_us if len(usable) > 1 else 0
        # If frames come at the window rate, the window ends at the frame's mid-exposure.
        if abs(interval_us - WINDOW_US) <= _PERIOD_TOLERANCE_US and middle_us > start_us:
            end_us = max(middle_us, start_us + WINDOW_US // 2)
        return end_us, usable[-1]


def deadline_us(start_us: int) -> int:
    """Returns the time by which a frame's exposure must end, for the window that starts here.

    That is half a window after the window's own end.
    """
    return start_us + WINDOW_US + WINDOW_US // 2
