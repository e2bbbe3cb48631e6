"""Tells a stray timestamp, which is dropped, from a jump of the clock, which is followed."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame, join_events
from evseg_ros.windows.window import WINDOW_US

# A longer step forward is a new clock, not a quiet spell.
MAX_GAP_US = 10_000_000

_BEHIND_US = 100_000
_AHEAD_US = 500_000
_FRAMES_TO_CONFIRM = 3
_MAX_SUSPECT_EVENTS = 4_000_000


@dataclass(frozen=True)
class Jump:
    """What follows is on a new clock, from about `start_us`."""

    start_us: int


class Timeline:
    """Passes on events and frames that fit the clock, and holds back those that do not.

    What was held back is released once more of the same confirms it, and dropped if the old
    clock goes on. The events' clock rules while events flow.
    """

    def __init__(self) -> None:
        self.events_dropped = self.frames_dropped = 0
        self._events_us: int | None = None
        self._latest_us = 0
        self._frames_since_events = 0
        self._suspect_events = join_events([])
        self._suspect_frames: deque[Frame] = deque()

    def admit_events(self, events: Array) -> Iterator[Array | Frame | Jump]:
        if self._events_us is None:
            opening = np.sort(events["t_us"][:3])
            self._events_us = self._latest_us = int(opening[len(opening) // 3])
        while len(events):
            t_us = events["t_us"]
            earliest_us, latest_us = self._events_us - _BEHIND_US, self._latest_us + _AHEAD_US
            fits = (t_us >= earliest_us) & (t_us <= latest_us)
            if fits.any():
                after_last = len(fits) - int(fits[::-1].argmax())
                good = events if fits.all() else events.compress(fits)
                self.events_dropped += len(self._suspect_events) + after_last - len(good)
                self._suspect_events, events = events[:0], events[after_last:]
                self._events_us = max(self._events_us, int(good["t_us"].max()))
                self._latest_us = max(self._latest_us, self._events_us)
                self._frames_since_events = 0
                yield good
            events = self._confirmed(events)
            if len(events):
                yield from self._move_to(int(events["t_us"][0]))

    def admit_frame(self, frame: Frame) -> Iterator[Frame | Jump]:
        if self._events_us is None:
            self._events_us = self._latest_us = frame.mid_exposure_us
        self._frames_since_events += 1
        self._suspect_frames.append(frame)
        if self._frame_fits(frame):
            self.frames_dropped += len(self._suspect_frames) - 1
            self._suspect_frames = deque([frame])
            yield from self._release_frames()
        elif min(len(self._suspect_frames), self._frames_since_events) >= _FRAMES_TO_CONFIRM:
            yield from self._move_to(self._suspect_frames[-_FRAMES_TO_CONFIRM].mid_exposure_us)
        while len(self._suspect_frames) > 2 * _FRAMES_TO_CONFIRM:
            self._suspect_frames.popleft()
            self.frames_dropped += 1

    def finish(self) -> None:
        """Nothing more can confirm what is held back."""
        self.events_dropped += len(self._suspect_events)
        self.frames_dropped += len(self._suspect_frames)
        self._suspect_events = join_events([])
        self._suspect_frames.clear()

    def _confirmed(self, events: Array) -> Array:
        """Adds to the suspects, and returns them all once they span a window."""
        if len(events) == 0:
            return events
        suspects = join_events([self._suspect_events, events])
        steps = np.diff(suspects["t_us"])
        breaks = np.flatnonzero((steps > MAX_GAP_US) | (steps < -_BEHIND_US)) + 1
        # The first unbroken run that spans a window confirms; else the last may yet.
        starts, stops = np.append(0, breaks), np.append(breaks, len(suspects))
        spans = suspects["t_us"][stops - 1] - suspects["t_us"][starts] >= WINDOW_US
        if spans.any():
            start = int(starts[spans.argmax()])
            self._suspect_events, confirmed = suspects[:0], suspects[start:]
        else:
            start = max(int(starts[-1]), len(suspects) - _MAX_SUSPECT_EVENTS)
            self._suspect_events, confirmed = suspects[start:], suspects[:0]
        self.events_dropped += start
        return confirmed

    def _move_to(self, t_us: int) -> Iterator[Frame | Jump]:
        if not 0 <= t_us - self._latest_us <= MAX_GAP_US:
            yield Jump(t_us)
        self._events_us = self._latest_us = t_us
        yield from self._release_frames()

    def _frame_fits(self, frame: Frame) -> bool:
        assert self._events_us is not None
        events_flow = self._frames_since_events < _FRAMES_TO_CONFIRM
        now_us = self._events_us if events_flow else self._latest_us
        return abs(frame.mid_exposure_us - now_us) <= _AHEAD_US

    def _release_frames(self) -> Iterator[Frame]:
        frames, self._suspect_frames = self._suspect_frames, deque()
        for frame in frames:
            if self._frame_fits(frame):
                self._latest_us = max(self._latest_us, frame.mid_exposure_us)
                yield frame
            else:
                self._suspect_frames.append(frame)
