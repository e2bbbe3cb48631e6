"""Tells a stray timestamp, which is dropped, from a jump of the clock, which is followed."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame, join_events
from evseg_ros.windows.window import WINDOW_US

# A longer step forward counts as a new clock, and not as a pause in the data.
MAX_GAP_US = 10_000_000

# Data fits the clock if it is at most this far behind or ahead of the time reached so far.
_MAX_BEHIND_US = 100_000
_MAX_AHEAD_US = 500_000
_FRAMES_TO_CONFIRM = 3
# A batch whose clock jumps more often than this is garbage, and following it could take hours.
_MAX_MOVES_A_BATCH = 4
_MAX_SUSPECT_EVENTS = 4_000_000


@dataclass(frozen=True)
class Jump:
    """A marker that the data after it is on a new clock, which starts at about `start_us`."""

    start_us: int


class Gap:
    """A marker that the data after it is on the same clock, but much later."""


class Timeline:
    """A filter that passes on the events and frames that fit the clock, and holds back the rest.

    Data that is held back is released once more data confirms its time, and dropped if the old
    clock goes on. While events flow, their clock overrules that of the frames.
    """

    def __init__(self, *, live: bool) -> None:
        self._live = live
        self.events_dropped = self.frames_dropped = 0
        # This is the time that two of the newest events have reached. One alone may be a stray.
        self.reached_us = 0
        self._has_begun, self._events_us = False, 0
        self._latest_us = self._last_event_us = 0
        self._frames_since_events = 0
        self._frames_have_own_clock = False
        self._suspect_events = join_events([])
        self._suspect_frames: deque[Frame] = deque()

    @property
    def events_waiting(self) -> int:
        return len(self._suspect_events)

    @property
    def are_events_flowing(self) -> bool:
        return self._frames_since_events < _FRAMES_TO_CONFIRM

    def admit_events(self, events: Array) -> Iterator[Array | Frame | Jump | Gap]:
        """Yields the events that fit, any frames that they release, and markers of clock changes.

        Each array of events is in order of time.
        """
        if not self._has_begun:
            opening = np.sort(events["t_us"][:3])
            self._set_time(int(opening[len(opening) // 3]))
        moves = 0
        while len(events):
            good, last_us, after_last = self._fitting_events(events)
            if len(good):
                self.events_dropped += len(self._suspect_events) + after_last - len(good)
                self._suspect_events, events = events[:0], events[after_last:]
                self.reached_us = sorted([self._last_event_us, *good["t_us"][-2:].tolist()])[-2]
                self._last_event_us = last_us
                self._events_us = max(self._events_us, self.reached_us)
                self._latest_us = max(self._latest_us, self._events_us)
                self._frames_since_events = 0
                yield good
            events = self._hold_until_confirmed(events)
            if len(events) == 0:
                return
            # Offline, one batch may be a whole recording. That may skip forward any number of
            # times, so only steps back are counted.
            moves += self._live or events["t_us"][0] < self._events_us
            if moves > _MAX_MOVES_A_BATCH:
                self.events_dropped += len(events)
                return
            yield from self._move_to(int(events["t_us"][0]))

    def admit_frame(self, frame: Frame) -> Iterator[Frame | Jump | Gap]:
        if not self._has_begun:
            self._set_time(frame.mid_exposure_us)
        self._frames_since_events += 1
        self._suspect_frames.append(frame)
        if self._frame_fits(frame):
            self.frames_dropped += len(self._suspect_frames) - 1
            self._suspect_frames, self._frames_have_own_clock = deque([frame]), False
            yield from self._release_frames()
        elif len(self._suspect_frames) >= _FRAMES_TO_CONFIRM and not (
            self.are_events_flowing or self._frames_have_own_clock
        ):
            yield from self._move_to(self._suspect_frames[-_FRAMES_TO_CONFIRM].mid_exposure_us)
        while len(self._suspect_frames) > 2 * _FRAMES_TO_CONFIRM:
            self._suspect_frames.popleft()
            self.frames_dropped += 1
            # These frames have long disagreed with the events, so their clock must not take over
            # when the events pause.
            self._frames_have_own_clock = True

    def finish(self) -> None:
        """Drops the data that is held back, because nothing more can confirm it."""
        self.events_dropped += len(self._suspect_events)
        self.frames_dropped += len(self._suspect_frames)
        self._suspect_events = join_events([])
        self._suspect_frames.clear()

    def _fitting_events(self, events: Array) -> tuple[Array, int, int]:
        """Returns the events that fit the clock, in order of time.

        It also returns the time of the fitting event that arrived last, and the index after that
        event.
        """
        t_us = events["t_us"]
        earliest_us, latest_us = self._events_us - _MAX_BEHIND_US, self._latest_us + _MAX_AHEAD_US
        # Nearly every batch is in order, and then its two ends tell whether all of it fits.
        if earliest_us <= t_us[0] and t_us[-1] <= latest_us and not (t_us[1:] < t_us[:-1]).any():
            return events, int(t_us[-1]), len(events)
        fitting = np.flatnonzero((t_us >= earliest_us) & (t_us <= latest_us))
        if not len(fitting):
            return events[:0], 0, 0
        order = fitting[t_us[fitting].argsort(kind="stable")]
        return events.take(order), int(t_us[fitting[-1]]), int(fitting[-1]) + 1

    def _hold_until_confirmed(self, events: Array) -> Array:
        """Adds events to the suspects, and returns those once an unbroken run spans a window."""
        if len(events) == 0:
            return events
        suspects = join_events([self._suspect_events, events])
        steps = np.diff(suspects["t_us"])
        breaks = np.flatnonzero((steps > MAX_GAP_US) | (steps < -_MAX_BEHIND_US)) + 1
        # The first unbroken run that spans a window confirms the new time. If none does, the last
        # run is kept, because it may still grow.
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

    def _move_to(self, t_us: int) -> Iterator[Frame | Jump | Gap]:
        if not 0 <= t_us - self._latest_us <= MAX_GAP_US:
            yield Jump(t_us)
        elif t_us - self._latest_us > _MAX_AHEAD_US:
            yield Gap()
        self._set_time(t_us)
        yield from self._release_frames()

    def _set_time(self, t_us: int) -> None:
        self._has_begun = True
        self._events_us = self._latest_us = self._last_event_us = t_us

    def _frame_fits(self, frame: Frame) -> bool:
        now_us = self._events_us if self.are_events_flowing else self._latest_us
        return abs(frame.mid_exposure_us - now_us) <= _MAX_AHEAD_US

    def _release_frames(self) -> Iterator[Frame]:
        frames, self._suspect_frames = self._suspect_frames, deque()
        for frame in frames:
            if self._frame_fits(frame):
                self._latest_us = max(self._latest_us, frame.mid_exposure_us)
                yield frame
            else:
                self._suspect_frames.append(frame)
