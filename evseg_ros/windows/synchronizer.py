"""Cuts a camera's events and frames into 25 ms windows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.clock import ClockOffset, RunawayStamps
from evseg_ros.sensor.data import Arrival, EventBatch, Frame, Size
from evseg_ros.settings import WindowSettings
from evseg_ros.windows.counters import Counters
from evseg_ros.windows.filters import filter_events
from evseg_ros.windows.queues import EventQueue, FrameQueue, deadline_us
from evseg_ros.windows.sizes import SensorSize
from evseg_ros.windows.timeline import Gap, Jump, Timeline
from evseg_ros.windows.window import WINDOW_US, Window

# How far one stream may run ahead, in sensor time or in events, before the other is given up on.
_PATIENCE_US = 600_000
_PATIENCE_EVENTS = 4_000_000
MAX_WAITING_EVENTS = 8_000_000
MAX_WINDOW_EVENTS = 2_000_000
# Live, the same in ticks of the timer.
_FIRST_FRAME_TICKS = 3
_SILENT_TICKS = 4
_STALLED_TICKS = 8


class Synchronizer:
    """The windows depend on the data alone, not on how it was split up or interleaved.

    A window closes when both streams have passed it. With `live`, it also closes when the frames'
    pace shows that no better frame is due, or when `tick` finds a stream silent.
    Each method is a generator, and does its work only as it is consumed.
    """

    def __init__(self, settings: WindowSettings | None = None, *, live: bool = False) -> None:
        self._settings, self._live = settings or WindowSettings(), live
        self._counters = Counters()
        self._timeline, self._events, self._frames = Timeline(live=live), EventQueue(), FrameQueue()
        self._sizes = SensorSize(may_change=live)
        self.size: Size | None = None
        self.epoch = 0
        self.clock, self._frame_id = ClockOffset(), self._settings.camera_frame
        # From the newest events to the newest frame's stamp, as that frame came.
        self.frame_skew_us: int | None = None
        self._runaway, self._events_since_frame = RunawayStamps(), False
        # Times below include this shift, which keeps them rising when the sensor's clock does not.
        self._shift_us = 0
        self._start_us: int | None = None
        self._closed_until_us: int | None = None
        self._is_anchored = self._is_stalled = False
        self._events_until_us = 0
        self._latest_us = 0
        self._ticks_without_events = self._ticks_without_frames = 0

    @property
    def counters(self) -> Counters:
        return replace(
            self._counters,
            events_dropped=self._counters.events_dropped + self._timeline.events_dropped,
            events_waiting=self._events.count + self._timeline.events_waiting,
            frames_dropped=self._counters.frames_dropped + self._timeline.frames_dropped,
        )

    @property
    def clock_offset_ns(self) -> int | None:
        """ROS time less the sensor's."""
        offset_ns = self.clock.offset_ns
        return None if offset_ns is None else offset_ns + 1000 * self._shift_us

    def cut(self, items: Iterable[EventBatch | Frame]) -> Iterator[Window]:
        """All the windows of a finite stream, including those read before it failed."""
        try:
            for item in items:
                yield from self.push(item)
        except EvsegError:
            yield from self.finish()
            raise
        yield from self.finish()

    def push(self, item: EventBatch | Frame) -> Iterator[Window]:
        """An item of the wrong size is counted as dropped, and refused."""
        yield from self._fit_size(item)
        admitted: Iterable[Array | Frame | Jump | Gap] = ()
        if isinstance(item, EventBatch):
            if len(events := self._on_the_sensor(item)):
                admitted = self._timeline.admit_events(events)
        elif self._runs_away(item):
            self._counters.frames_dropped += 1
        else:
            admitted = self._timeline.admit_frame(item)
        for part in admitted:
            if isinstance(part, Jump):
                self._counters.clock_jumps += 1
                yield from self._restart(part.start_us)
            elif isinstance(part, Gap):
                if self._live:
                    # It is too late for the windows in between.
                    yield from self._flush()
                    self._is_stalled = True
            else:
                self._add(part, item.arrival)
                yield from self._close_ready()

    def tick(self) -> Iterator[Window]:
        """Live only, every 25 ms. Counting ticks means that a stall of our own is not silence."""
        self._ticks_without_events += 1
        self._ticks_without_frames += 1
        frames_overdue = self._ticks_without_frames - self._frames.period_us // WINDOW_US
        if (
            self._start_us is None
            or min(self._ticks_without_events, frames_overdue) < _STALLED_TICKS
        ):
            yield from self._close_ready()
        elif self._is_stalled:
            yield self._close(self._start_us + WINDOW_US, None)
        else:
            yield from self._flush()
            self._is_stalled = True

    def finish(self) -> Iterator[Window]:
        self._timeline.finish()
        yield from self._flush()

    def _fit_size(self, item: EventBatch | Frame) -> Iterator[Window]:
        frames, events = (1, 0) if isinstance(item, Frame) else (0, len(item.events))
        self._counters.frames += frames
        self._counters.events += events
        self._counters.packets_lost += 0 if isinstance(item, Frame) else item.packets_lost
        try:
            has_changed = self._sizes.admit(item)
        except EvsegError:
            self._counters.frames_dropped += frames
            self._counters.events_dropped += events
            raise
        if has_changed:
            yield from self._restart(self._timeline.reached_us)
        self.size = item.size

    def _runs_away(self, frame: Frame) -> bool:
        had_events, self._events_since_frame = self._events_since_frame, False
        # Only events can tell. Through a pause in them, the last verdict stands.
        if had_events:
            self.frame_skew_us = frame.mid_exposure_us - self._timeline.reached_us
            if frame.arrival and (offset_ns := self.clock_offset_ns) is not None:
                lead_us = frame.mid_exposure_us + (offset_ns - frame.arrival.host_ns) // 1000
                self._runaway.observe(frame.mid_exposure_us, lead_us)
        return self._runaway.is_running_away

    def _add(self, part: Array | Frame, arrival: Arrival | None) -> None:
        if isinstance(part, Frame):
            self._add_frame(part)
        else:
            self._add_events(part)
        if not arrival:
            return
        self._frame_id = arrival.frame_id or self._frame_id
        if not isinstance(part, Frame):
            self.clock.observe(self._events_until_us, arrival.host_ns)
        elif not self._timeline.events_flow or self.clock.offset_ns is None:
            self.clock.observe(self._latest_us, arrival.host_ns)

    def _on_the_sensor(self, batch: EventBatch) -> Array:
        events = batch.events
        fits = (events["x"] < batch.size.width) & (events["y"] < batch.size.height)
        kept = events if fits.all() else events.compress(fits)
        self._counters.events_dropped += len(events) - len(kept)
        return kept

    def _add_events(self, events: Array) -> None:
        self._ticks_without_events, self._events_since_frame = 0, True
        start_us = self._include(int(events["t_us"][0]))
        if self._shift_us:
            events = events.copy()
            events["t_us"] += self._shift_us
        late = events["t_us"].searchsorted(start_us) if events["t_us"][0] < start_us else 0
        kept = events[late:][: MAX_WAITING_EVENTS - self._events.count]
        self._counters.events_dropped += len(events) - len(kept)
        self._events_until_us = max(
            self._events_until_us, self._timeline.reached_us + self._shift_us
        )
        self._latest_us = max(self._latest_us, self._events_until_us)
        if len(kept):
            self._events.add(kept)

    def _add_frame(self, frame: Frame) -> None:
        self._ticks_without_frames = 0
        self._include(frame.mid_exposure_us - (1 if self._is_stalled else WINDOW_US))
        frame = replace(frame, mid_exposure_us=frame.mid_exposure_us + self._shift_us)
        if self._frames.newest and frame.mid_exposure_us <= self._frames.newest.mid_exposure_us:
            self._counters.frames_dropped += 1
            return
        self._counters.frames_lost += self._frames.lost_before(frame)
        self._frames.add(frame)
        self._latest_us = max(self._latest_us, frame.mid_exposure_us)

    def _include(self, sensor_us: int) -> int:
        """Moves the open window's start to take in this time, if it may move. Returns it."""
        t_us = sensor_us + self._shift_us
        if self._start_us is None:
            self._start_us = self._events_until_us = self._latest_us = t_us
            self._ticks_without_events = self._ticks_without_frames = 0
        if self._is_stalled:
            # The timer has been closing windows. Pick up where the data resumes, in phase.
            skipped_us = (t_us - self._start_us) // WINDOW_US * WINDOW_US
            self._start_us += max(skipped_us, 0)
            self._shift_us -= min(skipped_us, 0)
            self._is_stalled = False
        elif not self._is_anchored:
            self._start_us = max(min(self._start_us, t_us), self._closed_until_us or -(1 << 62))
        return self._start_us

    def _restart(self, sensor_us: int) -> Iterator[Window]:
        yield from self._flush()
        # Room for the other stream, which may turn out to start a little earlier.
        earliest_us = (self._closed_until_us or 0) + WINDOW_US
        self._shift_us = max(0, earliest_us - sensor_us)
        self._start_us, self._frames, self.clock = None, FrameQueue(), ClockOffset()
        self._is_anchored = self._is_stalled = False
        self.epoch += 1

    def _flush(self) -> Iterator[Window]:
        while self._start_us is not None and (
            self._events.count or self._start_us < self._latest_us
        ):
            yield self._close(*self._frames.plan(self._start_us))

    def _close_ready(self) -> Iterator[Window]:
        while self._start_us is not None and self._has_its_frame(self._start_us):
            end_us, frame = self._frames.plan(self._start_us)
            is_silent = self._ticks_without_events >= _SILENT_TICKS
            if self._events_until_us < end_us and self._latest_us < end_us + (
                0 if is_silent else _PATIENCE_US
            ):
                return
            yield self._close(end_us, frame)

    def _has_its_frame(self, start_us: int) -> bool:
        """Whether no frame that this window could use is still to come."""
        deadline, newest, period_us = (
            deadline_us(start_us),
            self._frames.newest,
            self._frames.period_us,
        )
        # Live, the next frame is trusted not to come more than a tenth of a period early.
        next_in_us = period_us * 9 // 10 if self._live else 0
        return (
            (newest is not None and newest.exposure_end_us + next_in_us > deadline)
            or self._ticks_without_frames >= self._ticks_to_wait_for_a_frame()
            or self._latest_us > deadline + _PATIENCE_US
            or self._events.count > _PATIENCE_EVENTS
        )

    def _ticks_to_wait_for_a_frame(self) -> int:
        if self._frames.newest is None:
            # Frames may be off, and the first windows must not pile up past the backlog.
            return _FIRST_FRAME_TICKS
        period_us = self._frames.period_us
        return _SILENT_TICKS + period_us // WINDOW_US if period_us else _STALLED_TICKS

    def _close(self, end_us: int, frame: Frame | None) -> Window:
        assert self._start_us is not None
        assert self.size is not None
        raw = self._events.take_before(end_us)
        if (count := len(raw)) > MAX_WINDOW_EVENTS:
            raw = raw[:: -(-count // MAX_WINDOW_EVENTS)].copy()
            self._counters.events_dropped += count - len(raw)
        events = filter_events(
            raw,
            self.size,
            hot_pixels=self._settings.hot_pixel_filter,
            noise=self._settings.noise_filter,
        )
        self._counters.events_filtered += len(raw) - len(events)
        self._counters.events_windowed += len(events)
        self._counters.windows += 1
        host_ns = self.clock.stamp_ns(end_us) or 1000 * (end_us - self._shift_us)
        host_ns += round(1e9 * self._settings.time_offset)
        window = Window(
            self._start_us, end_us, self.size, events, frame, self.epoch, host_ns, self._frame_id
        )
        self._start_us = self._closed_until_us = end_us
        self._is_anchored = True
        return window
