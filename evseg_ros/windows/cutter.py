"""Decides where each window ends, and when it may be closed."""

from collections.abc import Iterator
from typing import NamedTuple

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame
from evseg_ros.windows.counters import Counters
from evseg_ros.windows.queues import EventQueue, FrameQueue, deadline_us
from evseg_ros.windows.window import WINDOW_US

# One stream may run this far ahead, in time or in events, before windows stop waiting for the other
# stream.
_MAX_LEAD_US = 600_000
_MAX_LEAD_EVENTS = 4_000_000
MAX_WAITING_EVENTS = 8_000_000
# Live, waiting is also limited in timer ticks of 25 ms. These are the waits for the first frame,
# for one silent stream, and for any data at all before the timer closes windows alone.
_FIRST_FRAME_TICKS = 3
_SILENT_TICKS = 4
_STALLED_TICKS = 8


class Cut(NamedTuple):
    """A closed window before filtering: its time span, its events and its frame."""

    start_us: int
    end_us: int
    events: Array
    frame: Frame | None


class WindowCutter:
    """The queues of events and frames, and the rules for closing windows from them.

    It takes data whose times never jump, and knows nothing of the sensor's own clock. A window
    closes when both streams have passed it. With `live`, it also closes when the frame rate shows
    that no better frame is due, or when `tick` finds a stream silent.

    `events_until_us` is the time that the events have reached, and `latest_us` is the time that
    either stream has reached.
    """

    def __init__(self, counters: Counters, *, live: bool) -> None:
        self._counters, self._live = counters, live
        self._events, self._frames = EventQueue(), FrameQueue()
        self._start_us: int | None = None
        self.closed_until_us = self.events_until_us = self.latest_us = 0
        self._has_closed_a_window = self._is_stalled = False
        self._ticks_without_events = self._ticks_without_frames = 0

    @property
    def events_waiting(self) -> int:
        return self._events.count

    def admit_time(self, t_us: int, *, for_frame: bool) -> int:
        """Moves the open window's start to include data of this time, if the start may move.

        Returns how many microseconds the data must be delayed by. That is zero unless the timer has
        already closed the window that the data belongs to.
        """
        if for_frame:
            # A frame belongs to the window that ends with it.
            t_us -= 1 if self._is_stalled else WINDOW_US
        if self._start_us is None:
            self._start_us = self.events_until_us = self.latest_us = t_us
            self._ticks_without_events = self._ticks_without_frames = 0
        if self._is_stalled:
            # The timer has been closing windows. Skip whole windows, so that they stay in phase, up
            # to where the data resumes.
            skipped_us = (t_us - self._start_us) // WINDOW_US * WINDOW_US
            self._start_us += max(skipped_us, 0)
            self._is_stalled = False
            return max(-skipped_us, 0)
        if not self._has_closed_a_window:
            self._start_us = max(min(self._start_us, t_us), self.closed_until_us or -(1 << 62))
        return 0

    def add_events(self, events: Array, reached_us: int) -> None:
        """Queues events that are in order of time, and show that the clock is at `reached_us`."""
        assert self._start_us is not None
        self._ticks_without_events, t_us = 0, events["t_us"]
        late = t_us.searchsorted(self._start_us) if t_us[0] < self._start_us else 0
        kept = events[late:][: MAX_WAITING_EVENTS - self._events.count]
        self._counters.events_dropped += len(events) - len(kept)
        self.events_until_us = max(self.events_until_us, reached_us)
        self.latest_us = max(self.latest_us, self.events_until_us)
        if len(kept):
            self._events.add(kept)

    def add_frame(self, frame: Frame) -> None:
        self._ticks_without_frames = 0
        if self._frames.newest and frame.mid_exposure_us <= self._frames.newest.mid_exposure_us:
            self._counters.frames_dropped += 1
            return
        self._counters.frames_lost += self._frames.lost_before(frame)
        self._frames.add(frame)
        self.latest_us = max(self.latest_us, frame.mid_exposure_us)

    def close_ready(self) -> Iterator[Cut]:
        while self._start_us is not None and self._has_its_frame(self._start_us):
            end_us, frame = self._frames.plan(self._start_us)
            max_lead_us = 0 if self._ticks_without_events >= _SILENT_TICKS else _MAX_LEAD_US
            if self.events_until_us < end_us and self.latest_us < end_us + max_lead_us:
                return
            yield self._close(end_us, frame)

    def tick(self) -> Iterator[Cut]:
        """Counts one tick of the live timer, and closes the windows that need wait no longer."""
        self._ticks_without_events += 1
        self._ticks_without_frames += 1
        frames_overdue = self._ticks_without_frames - self._frames.period_us // WINDOW_US
        if (
            self._start_us is None
            or min(self._ticks_without_events, frames_overdue) < _STALLED_TICKS
        ):
            yield from self.close_ready()
        elif self._is_stalled:
            yield self._close(self._start_us + WINDOW_US, None)
        else:
            yield from self.stall()

    def flush(self) -> Iterator[Cut]:
        """Closes every window that has data, without waiting for more."""
        while self._start_us is not None and (
            self._events.count or self._start_us < self.latest_us
        ):
            yield self._close(*self._frames.plan(self._start_us))

    def stall(self) -> Iterator[Cut]:
        """Flushes the windows. The next data then skips any empty windows before its own."""
        yield from self.flush()
        self._is_stalled = True

    def restart(self) -> Iterator[Cut]:
        """Flushes the windows. The next data then starts a new sequence of windows."""
        yield from self.flush()
        self._start_us, self._frames = None, FrameQueue()
        self._has_closed_a_window = self._is_stalled = False

    def _has_its_frame(self, start_us: int) -> bool:
        """Says whether the window that starts here can stop waiting for a better frame."""
        deadline = deadline_us(start_us)
        newest, period_us = self._frames.newest, self._frames.period_us
        # Live, the next frame is trusted not to come more than a tenth of a period early.
        next_in_us = period_us * 9 // 10 if self._live else 0
        return (
            (newest is not None and newest.exposure_end_us + next_in_us > deadline)
            or self._ticks_without_frames >= self._ticks_to_wait_for_a_frame()
            or self.latest_us > deadline + _MAX_LEAD_US
            or self._events.count > _MAX_LEAD_EVENTS
        )

    def _ticks_to_wait_for_a_frame(self) -> int:
        if self._frames.newest is None:
            # Frames may be turned off. A longer wait would close so many windows at once that they
            # would overflow the inference node's backlog.
            return _FIRST_FRAME_TICKS
        period_us = self._frames.period_us
        return _SILENT_TICKS + period_us // WINDOW_US if period_us else _STALLED_TICKS

    def _close(self, end_us: int, frame: Frame | None) -> Cut:
        assert self._start_us is not None
        cut = Cut(self._start_us, end_us, self._events.take_before(end_us), frame)
        self._start_us = self.closed_until_us = end_us
        self._has_closed_a_window = True
        return cut
