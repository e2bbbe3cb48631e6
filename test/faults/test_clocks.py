"""Stamps that stray, jump, drift or disagree."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import Arrival, EventBatch, Frame, Size, join_events, make_events
from evseg_ros.sensor.poses import Transform
from evseg_ros.settings import Settings
from evseg_ros.windows.stream_diagnostics import check_whole_stream
from evseg_ros.windows.synchronizer import Synchronizer
from support.blocks import HOST_US, LENS, received_us, robot_stream
from support.streams import (
    SMALL,
    START_US,
    UNFILTERED,
    arrival_us,
    deliver,
    events_over,
    frames_over,
    random_events,
    same_but_for_ids,
)


def stream(start_us, length_us, host_us, frames=True):
    """It reaches the computer from `host_us` on."""
    end_us = start_us + length_us
    items = deliver(
        events_over(start_us, end_us, length_us // 200),
        frames_over(start_us + 25_000, end_us + 1) if frames else [],
    )
    return [
        replace(item, arrival=Arrival(1000 * (host_us + arrival_us(item) - start_us)))
        for item in items
    ]


def live(items):
    """The synchroniser, and each window with when it closed. It ticks every 25 ms."""
    synchronizer, closed = Synchronizer(UNFILTERED, live=True), []
    tick_ns = items[0].arrival.host_ns
    for item in items:
        while tick_ns < item.arrival.host_ns:
            closed += [(window, tick_ns) for window in synchronizer.tick()]
            tick_ns += 25_000_000
        closed += [(window, item.arrival.host_ns) for window in synchronizer.push(item)]
    return synchronizer, closed


def problems(synchronizer):
    return {each.kind: each.text for each in check_whole_stream(synchronizer, Settings()).problems}


@pytest.mark.parametrize("place", [0, 20, -1])
@pytest.mark.parametrize(
    ("field", "error"),
    [("x", 32), ("y", 60_000)]
    + [("t_us", each) for each in (-1_000_000, -60_000, 60_000, 400_000, 2_000_000, 3_600_000_000)],
)
def test_one_wrong_event_costs_no_other_and_disturbs_no_stamp(place, field, error):
    clean, items = (stream(START_US, 1_000_000, HOST_US) for _ in range(2))
    next(item for item in items[40:] if isinstance(item, EventBatch)).events[field][place] += error
    (synchronizer, closed), (_, expected) = live(items), live(clean)
    # One that is only a little early can wait for its window.
    assert synchronizer.counters.events_dropped == (field != "t_us" or not 0 < error < 500_000)
    assert (synchronizer.epoch, len(closed)) == (0, len(expected))
    for (window, _), (wanted, _) in zip(closed, expected, strict=True):
        assert abs(len(window.events) - len(wanted.events)) <= 1
        assert abs(window.host_ns - wanted.host_ns) < 1e6


@pytest.mark.parametrize("frames", [True, False])
@pytest.mark.parametrize(
    "step_us", [-START_US, -2_000_000, -150_000, -50_000, 700_000, 5_000_000, HOST_US]
)
def test_live_output_resumes_within_four_windows_of_any_jump(step_us, frames):
    jump_ns = 1000 * (HOST_US + 500_000)
    items = stream(START_US, 500_000, HOST_US, frames)
    items += stream(START_US + 500_000 + step_us, 500_000, jump_ns // 1000, frames)
    _, closed = live(items)
    after = [(w, now_ns) for w, now_ns in closed if now_ns >= jump_ns and len(w.events)]
    assert max(b - a for (_, a), (_, b) in pairwise(closed[5:])) <= 100e6
    assert 16 <= len(after) <= len(closed) - 17 <= 26
    assert all(a.host_ns < b.host_ns for (a, _), (b, _) in pairwise(closed))
    assert all(bool(window.frame) == frames for window, _ in after[4:])
    if step_us != -50_000:
        assert all(0 <= now_ns - window.host_ns < 40e6 for window, now_ns in after[4:])


@pytest.mark.parametrize(
    "restamp", [lambda t: t + 5_000_000, lambda t: t - 2_000_000, lambda t: 2 * t]
)
def test_frames_on_a_wrong_clock_are_reported_and_not_fused_even_through_a_rest(restamp):
    items = [
        replace(item, mid_exposure_us=restamp(item.mid_exposure_us))
        if isinstance(item, Frame)
        else item
        for item in stream(0, 3_000_000, HOST_US)
        if isinstance(item, Frame) or not 1_000_000 < arrival_us(item) < 1_300_000
    ]
    synchronizer, closed = live(items)
    assert not any(window.frame for window, _ in closed[16:])
    assert len({window.frame.mid_exposure_us for window, _ in closed if window.frame}) <= 3
    assert (synchronizer.epoch, synchronizer.counters.events_dropped) == (0, 0)
    assert synchronizer.counters.frames_dropped >= synchronizer.counters.frames - 9
    assert "1.5.4" in problems(synchronizer)["frames dropped"]


@pytest.mark.parametrize("drift", [50e-6, -50e-6])
def test_stamps_follow_an_hour_of_drift_past_31_bits(drift):
    rng, synchronizer, errors_ns = np.random.default_rng(0), Synchronizer(UNFILTERED), []
    for end_us in range(250_000, 3_600_000_000, 250_000):
        events = make_events(end_us - np.array([200_000, 100_000, 1, 0]), 0, 0, 1)
        late_ns = rng.exponential(2e6)
        arrival = Arrival(1000 * HOST_US + round(1000 * end_us * (1 + drift) + late_ns))
        for window in synchronizer.push(EventBatch(events, Size(2, 2), arrival)):
            errors_ns.append(window.host_ns - 1000 * HOST_US - 1000 * window.end_us * (1 + drift))
    assert window.end_us > 2**31
    assert np.abs(errors_ns[400:]).max() < 2e6
    assert abs(np.mean(errors_ns[400:10_000]) - np.mean(errors_ns[-10_000:])) < 1e5
    assert synchronizer.clock.drift_ppm == pytest.approx(1e6 * drift, abs=10)


def test_stamps_follow_a_host_clock_that_is_set_back():
    items = stream(0, 500_000, HOST_US) + stream(500_000, 500_000, HOST_US - 60_000_000)
    window, now_ns = live(items)[1][-1]
    assert 0 <= now_ns - window.host_ns < 40e6


@pytest.mark.parametrize("mode", ["segnet", "egmm"])
def test_each_loop_of_a_bag_gives_the_same_masks_and_grasps(mode):
    items = [
        item
        if item is LENS or isinstance(item, Transform)
        else replace(item, arrival=Arrival(1000 * received_us(item)))
        for item in robot_stream()
    ]
    results = list(Pipeline(Settings(mode=mode)).run(items * 2))
    first, second = ([r for r in results if r.window.epoch == epoch] for epoch in (0, 1))
    assert len(first) == len(second) == 44
    for a, b in zip(first, second, strict=True):
        assert same_but_for_ids(a.masks, b.masks)
        assert a.window.host_ns == b.window.host_ns
    assert not {each.id for each in first[-1].objects} & {each.id for each in second[5].objects}
    assert not second[3].grasps
    assert len(first[38].grasps) == 2
    for a, b in zip(first[38].grasps, second[38].grasps, strict=True):
        np.testing.assert_allclose(a.pose, b.pose, atol=1e-3)


@pytest.mark.parametrize(
    ("is_live", "step_us"), [(True, 100_000), (True, 600_000), (True, None), (False, None)]
)
def test_a_batch_of_senseless_times_is_given_up_on(is_live, step_us):
    rng, synchronizer = np.random.default_rng(0), Synchronizer(UNFILTERED, live=is_live)
    t_us = step_us * np.arange(200_000) if step_us else rng.integers(1 << 31, size=200_000)
    windows = list(synchronizer.cut([EventBatch(make_events(t_us, 0, 0, 1), SMALL)]))
    assert len(windows) < (200 if is_live else 5_000)
    assert synchronizer.counters.events_dropped > 199_000


def test_a_lying_size_shuts_nothing_out_and_a_new_camera_is_followed():
    liar = EventBatch(join_events([]), Size(999, 9))
    synchronizer, sizes = Synchronizer(UNFILTERED, live=True), []
    large = Size(64, 48)
    events = random_events(np.random.default_rng(0), 900, 0, 900_000, large)
    for item in [liar, *stream(START_US, 500_000, HOST_US), *deliver(events, [], size=large)]:
        with suppress(EvsegError):
            sizes += [window.size for window in synchronizer.push(item)]
    assert sizes.count(SMALL) >= 19
    assert sizes[-1] == large


def test_missing_frames_and_packets_are_counted_and_reported():
    items = stream(START_US, 1_000_000, HOST_US)
    frames = [item for item in items if isinstance(item, Frame)]
    missing = {id(frames[index]) for index in (10, 20, 21)}
    items[0] = replace(items[0], packets_lost=4)
    synchronizer, _ = live([item for item in items if id(item) not in missing])
    assert (synchronizer.counters.frames_lost, synchronizer.counters.packets_lost) == (3, 4)
    assert problems(synchronizer).keys() == {"frames lost", "packets lost"}
    assert not problems(live(stream(START_US, 1_000_000, HOST_US))[0])
