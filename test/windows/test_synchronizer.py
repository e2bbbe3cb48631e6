from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import EventBatch, Frame, Size, join_events, make_events
from evseg_ros.windows.synchronizer import Synchronizer
from support.streams import (
    SMALL,
    START_US,
    UNFILTERED,
    arrival_us,
    deliver,
    events_over,
    frames_over,
    grey_frame,
)


def cut(items):
    synchronizer = Synchronizer(UNFILTERED)
    return list(synchronizer.cut(items)), synchronizer.counters


def described(windows):
    return [
        (w.start_us, w.end_us, w.events.tolist(), w.frame and w.frame.mid_exposure_us)
        for w in windows
    ]


def play_live(items, until_us, frame_delay_us=0):
    """Feeds items and ticks as time passes. Returns each window with its closing time."""
    # The first windows wait only briefly to learn whether there are frames, so the delay builds up.
    delays_us = np.interp(
        [arrival_us(item) - START_US for item in items], (0, 200_000), (0, frame_delay_us)
    )
    arrivals = [
        (arrival_us(item) + delay_us * isinstance(item, Frame), item)
        for item, delay_us in zip(items, delays_us, strict=True)
    ]
    ticks = [(t_us, None) for t_us in range(START_US, until_us, 25_000)]
    synchronizer = Synchronizer(UNFILTERED, live=True)
    return [
        (window, now_us)
        for now_us, item in sorted(arrivals + ticks, key=lambda pair: pair[0])
        for window in (synchronizer.push(item) if item else synchronizer.tick())
    ]


streams = st.builds(
    lambda phase_us, period_us, exposure_us: (
        events_over(START_US, START_US + 900_000),
        frames_over(START_US + phase_us, START_US + 900_000, period_us, exposure_us)
        if period_us
        else [],
    ),
    st.integers(0, 60_000),
    st.sampled_from([0, 20_000, 24_990, 25_000, 25_030, 40_000, 125_000]),
    st.sampled_from([500, 5_000, 20_000]),
)


@given(streams, st.integers(500, 100_000), st.integers(-200_000, 200_000))
def test_windows_do_not_depend_on_packets_or_their_order(stream, packet_us, frame_delay_us):
    items = deliver(*stream, packet_us)
    items.sort(key=lambda item: arrival_us(item) + frame_delay_us * isinstance(item, Frame))
    windows, counters = cut(items)
    assert described(windows) == described(cut(deliver(*stream))[0])
    assert join_events([window.events for window in windows]).tolist() == stream[0].tolist()
    assert counters.events_dropped == counters.frames_dropped == 0
    assert all(a.end_us == b.start_us for a, b in pairwise(windows))


@given(streams)
def test_each_window_uses_the_newest_frame_that_ends_within_half_a_window_of_it(stream):
    for window in cut(deliver(*stream))[0]:
        usable = [
            f.mid_exposure_us for f in stream[1] if f.exposure_end_us <= window.end_us + 12_500
        ]
        assert (window.frame and window.frame.mid_exposure_us) == max(usable, default=None)


@given(streams, st.sampled_from([1_000, 10_000, 33_000]), st.integers(0, 30_000))
def test_live_windows_are_the_offline_ones(stream, packet_us, frame_delay_us):
    items = deliver(*stream, packet_us)
    offline = described(cut(items)[0])
    live = described(window for window, _ in play_live(items, START_US + 1_400_000, frame_delay_us))
    assert live[: len(offline)] == offline


times_us = st.sampled_from([0, 300_000, 10**6, 3 * 10**6, 10**9, 10**15]).flatmap(
    lambda t: st.integers(t, t + 90_000)
)
batches = st.builds(
    lambda rows, size: EventBatch(make_events(*np.array(rows, int).reshape(-1, 2).T, 0, 1), size),
    st.lists(st.tuples(times_us, st.integers(0, 40)), max_size=6),
    st.sampled_from([SMALL, SMALL, SMALL, Size(20, 20)]),
)


@settings(max_examples=300)
@given(
    st.lists(st.one_of(batches, times_us.map(grey_frame), st.none()), max_size=40), st.booleans()
)
def test_whatever_arrives_every_event_is_accounted_for_and_stamps_rise(arrivals, live):
    synchronizer, windows, sent = Synchronizer(UNFILTERED, live=live), [], 0
    for item in arrivals:
        for _ in range(1 if item else 5):
            with suppress(EvsegError):
                windows += synchronizer.push(item) if item else synchronizer.tick()
        sent += len(getattr(item, "events", ()))
        now = synchronizer.counters
        assert sent == now.events == now.events_dropped + now.events_windowed + now.events_waiting
    windows += synchronizer.finish()
    counters = synchronizer.counters
    assert counters.events_windowed == sum(len(w.events) for w in windows)
    assert counters.events == counters.events_dropped + counters.events_windowed
    assert all((w.events["x"] < w.size.width).all() for w in windows)
    assert all(a.end_us <= b.start_us < b.end_us for a, b in pairwise(windows))
    assert all(w.start_us <= t_us < w.end_us for w in windows for t_us in w.events["t_us"])


@pytest.mark.parametrize("phase_us", [3_000, 25_000, 41_000, 58_000])
@pytest.mark.parametrize("period_us", [25_000, 25_040])
def test_at_40_hz_windows_end_at_mid_exposure(phase_us, period_us):
    frames = frames_over(phase_us, 1_000_000, period_us, exposure_us=20_000)
    windows, _ = cut(deliver(events_over(0, 1_000_000), frames))
    assert all(window.end_us == window.frame.mid_exposure_us for window in windows[5:-1])


def test_slow_frames_leave_the_pace_alone_and_expire():
    windows, _ = cut(deliver(events_over(0, 1_000_000), frames_over(25_000, 400_000, 125_000)))
    assert [window.end_us for window in windows] == list(range(25_000, 1_000_001, 25_000))
    assert max(w.end_us - w.frame.mid_exposure_us for w in windows if w.frame) == 200_000
    assert windows[-1].frame is None


def test_frames_alone_drive_the_output():
    frames = frames_over(25_000, 2_000_001)
    assert [w.end_us for w in cut(frames)[0]] == [frame.mid_exposure_us for frame in frames]


def test_a_quiet_spell_skips_no_window():
    events = join_events([events_over(0, 100_000), events_over(3_000_000, 3_100_000)])
    windows, counters = cut(deliver(events, []))
    assert (len(windows), counters.events_dropped) == (124, 0)


@pytest.mark.parametrize("index", [0, 1, 300, 599])
@pytest.mark.parametrize("error_us", [-1_000_000, 3_600_000_000])
def test_a_stray_timestamp_is_dropped_and_disturbs_nothing(index, error_us):
    events = events_over(START_US, START_US + 500_000)
    events["t_us"][index] += error_us
    windows, counters = cut(EventBatch(part, SMALL) for part in np.split(events, 50))
    assert (len(windows), counters.events_dropped, windows[-1].epoch) == (20, 1, 0)


@pytest.mark.parametrize("new_start_us", [0, 1_800_000_000_000_000])
def test_output_follows_a_jump_of_the_clock_with_rising_stamps(new_start_us):
    items = [
        item
        for start_us in (START_US, new_start_us)
        for item in deliver(
            events_over(start_us, start_us + 500_000),
            frames_over(start_us + 25_000, start_us + 500_001),
        )
    ]
    windows, counters = cut(items)
    assert [window.epoch for window in windows] == [0] * 20 + [1] * 20
    assert all(a.end_us < b.end_us for a, b in pairwise(windows))
    assert all(window.frame.mid_exposure_us == window.end_us for window in windows)
    assert counters.events_dropped == 0


def test_frames_on_another_clock_are_not_fused():
    items = deliver(events_over(0, 900_000), frames_over(25_000, 900_000))
    windows, counters = cut(
        grey_frame(i.mid_exposure_us + 5_000_000) if isinstance(i, Frame) else i for i in items
    )
    assert [window.frame for window in windows] == [None] * 36
    assert counters.frames_dropped == counters.frames


@pytest.mark.parametrize(
    ("has_events", "period_us"), [(True, 25_000), (True, 0), (False, 25_000), (True, 125_000)]
)
def test_live_windows_close_promptly(has_events, period_us):
    end_us = START_US + 1_000_000
    events = events_over(START_US, end_us, 5_000 * has_events)
    frames = frames_over(START_US + 25_000, end_us, period_us) if period_us else []
    closed = play_live(deliver(events, frames), end_us)
    assert len(closed) >= 38
    assert max(now_us - window.end_us for window, now_us in closed[12:]) <= 25_000


def test_the_timer_closes_windows_in_silence_and_no_event_is_lost_after_a_pause():
    synchronizer = Synchronizer(UNFILTERED, live=True)
    events = events_over(0, 400_000)
    before, after = np.split(events, 2)
    windows = list(synchronizer.push(EventBatch(before, SMALL)))
    windows += [window for _ in range(40) for window in synchronizer.tick()]
    assert len(windows) >= 40
    windows += synchronizer.cut([EventBatch(after, SMALL)])
    assert sum(len(window.events) for window in windows) == len(events)
    assert all(a.end_us < b.end_us for a, b in pairwise(windows))


def test_frames_of_another_size_are_refused():
    with pytest.raises(EvsegError, match="64x48 frame does not fit the 32x24"):
        cut([EventBatch(events_over(0, 1_000), SMALL), grey_frame(0, size=Size(64, 48))])
