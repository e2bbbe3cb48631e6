"""Turns a camera's events and frames into 25 ms windows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import Arrival, EventBatch, Frame, Size, shifted_events
from evseg_ros.settings import WindowSettings
from evseg_ros.windows.counters import Counters
from evseg_ros.windows.cutter import Cut, WindowCutter
from evseg_ros.windows.epochs import Epochs
from evseg_ros.windows.filters import filter_events
from evseg_ros.windows.frame_stamps import FrameStampCheck
from evseg_ros.windows.ros_clock import RosClock
from evseg_ros.windows.sizes import SensorSize
from evseg_ros.windows.timeline import Gap, Jump, Timeline
from evseg_ros.windows.window import Window

MAX_WINDOW_EVENTS = 2_000_000


class Synchronizer:
    """The stage that turns one camera's events and frames into windows.

    The windows depend on the data alone, and not on how it was split up or interleaved.
    `FrameStampCheck`, `Timeline` and `Epochs` repair the data's times, in that order.
    `WindowCutter` then closes the windows, which are filtered, and stamped by `RosClock`.

    Each public method is a generator, and does its work only as it is consumed.
    """

    def __init__(self, settings: WindowSettings | None = None, *, live: bool = False) -> None:
        self._settings, self._live = settings or WindowSettings(), live
        self._counters, self._sizes = Counters(), SensorSize(may_change=live)
        self._frame_stamps, self._timeline = FrameStampCheck(), Timeline(live=live)
        self._epochs, self._cutter = Epochs(), WindowCutter(self._counters, live=live)
        self.clock, self._frame_id = RosClock(self._epochs), self._settings.camera_frame
        self.size: Size | None = None

    @property
    def counters(self) -> Counters:
        return replace(
            self._counters,
            events_dropped=self._counters.events_dropped + self._timeline.events_dropped,
            events_waiting=self._cutter.events_waiting + self._timeline.events_waiting,
            frames_dropped=self._counters.frames_dropped + self._timeline.frames_dropped,
        )

    @property
    def epoch(self) -> int:
        return self._epochs.number

    @property
    def frame_skew_us(self) -> int | None:
        return self._frame_stamps.skew_us

    def cut(self, items: Iterable[EventBatch | Frame]) -> Iterator[Window]:
        """Yields all windows of a finite stream. If it fails, those read so far come first."""
        try:
            for item in items:
                yield from self.push(item)
        except EvsegError:
            yield from self.finish()
            raise
        yield from self.finish()

    def push(self, item: EventBatch | Frame) -> Iterator[Window]:
        """Takes one batch or frame, and yields the windows that it closes.

        An item of the wrong size is counted as dropped, and raises `EvsegError`.
        """
        yield from self._check_size(item)
        admitted: Iterable[Array | Frame | Jump | Gap] = ()
        if isinstance(item, EventBatch):
            if len(events := self._events_within_sensor(item)):
                admitted = self._timeline.admit_events(events)
        elif self._frame_stamps.is_running_ahead(
            item, self._timeline.reached_us, self.clock.sensor_offset_ns
        ):
            self._counters.frames_dropped += 1
        else:
            admitted = self._timeline.admit_frame(item)
        for part in admitted:
            if isinstance(part, Jump):
                self._counters.clock_jumps += 1
                yield from self._restart(part.start_us)
            elif isinstance(part, Gap):
                if self._live:
                    # Live, it is too late to publish the empty windows of the gap.
                    yield from map(self._finish_window, self._cutter.stall())
            else:
                self._add(part, item.arrival)
                yield from map(self._finish_window, self._cutter.close_ready())

    def tick(self) -> Iterator[Window]:
        """Yields the windows that silence closes. Call it every 25 ms, and only when live.

        Silence is counted in ticks and not in seconds, so that a stall of this process does not
        look like a silent camera.
        """
        yield from map(self._finish_window, self._cutter.tick())

    def finish(self) -> Iterator[Window]:
        self._timeline.finish()
        yield from map(self._finish_window, self._cutter.flush())

    def _check_size(self, item: EventBatch | Frame) -> Iterator[Window]:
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

    def _events_within_sensor(self, batch: EventBatch) -> Array:
        events, (width, height) = batch.events, batch.size
        if events["x"].max(initial=0) < width and events["y"].max(initial=0) < height:
            return events
        kept = events.compress((events["x"] < width) & (events["y"] < height))
        self._counters.events_dropped += len(events) - len(kept)
        return kept

    def _add(self, part: Array | Frame, arrival: Arrival | None) -> None:
        if isinstance(part, Frame):
            self._add_frame(part, arrival)
        else:
            self._add_events(part, arrival)
        self._frame_id = (arrival and arrival.frame_id) or self._frame_id

    def _add_events(self, events: Array, arrival: Arrival | None) -> None:
        self._frame_stamps.note_events()
        shift_us = self._shift_for(int(events["t_us"][0]), for_frame=False)
        events = shifted_events(events, shift_us) if shift_us else events
        self._cutter.add_events(events, self._timeline.reached_us + shift_us)
        if arrival:
            self.clock.note_events(self._cutter.events_until_us, arrival.host_ns)

    def _add_frame(self, frame: Frame, arrival: Arrival | None) -> None:
        if shift_us := self._shift_for(frame.mid_exposure_us, for_frame=True):
            frame = replace(frame, mid_exposure_us=frame.mid_exposure_us + shift_us)
        self._cutter.add_frame(frame)
        if arrival:
            are_events_flowing = self._timeline.are_events_flowing
            self.clock.note_frame(
                self._cutter.latest_us, arrival.host_ns, are_events_flowing=are_events_flowing
            )

    def _shift_for(self, sensor_us: int, *, for_frame: bool) -> int:
        """Returns the shift from sensor time to stream time for data of this time.

        The shift grows if the timer has already closed the window that the data belongs to.
        """
        epochs = self._epochs
        epochs.postpone(self._cutter.admit_time(sensor_us + epochs.shift_us, for_frame=for_frame))
        return epochs.shift_us

    def _restart(self, sensor_us: int) -> Iterator[Window]:
        yield from map(self._finish_window, self._cutter.restart())
        self._epochs.begin_next(sensor_us, self._cutter.closed_until_us)
        self.clock = RosClock(self._epochs)

    def _finish_window(self, cut: Cut) -> Window:
        assert self.size is not None
        raw, settings = cut.events, self._settings
        if (count := len(raw)) > MAX_WINDOW_EVENTS:
            raw = raw[:: -(-count // MAX_WINDOW_EVENTS)].copy()
            self._counters.events_dropped += count - len(raw)
        events = filter_events(
            raw, self.size, hot_pixels=settings.hot_pixel_filter, noise=settings.noise_filter
        )
        self._counters.events_filtered += len(raw) - len(events)
        self._counters.events_windowed += len(events)
        self._counters.windows += 1
        host_ns = self.clock.stamp_ns(cut.end_us) + round(1e9 * settings.time_offset)
        span_us = cut.start_us, cut.end_us
        return Window(*span_us, self.size, events, cut.frame, self.epoch, host_ns, self._frame_id)
