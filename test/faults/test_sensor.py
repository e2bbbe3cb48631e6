"""Noise, lamps, rest and load, through the shipped models."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from evseg_ros.offline.simulation.radiance.lamps import SwitchedLamp
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame, Size, join_events, make_events
from evseg_ros.settings import Settings
from evseg_ros.windows.stream_diagnostics import check_whole_stream
from evseg_ros.windows.synchronizer import MAX_WINDOW_EVENTS, Synchronizer
from evseg_ros.windows.window import WINDOW_US
from matching import matching_id
from support.streams import UNFILTERED, demo_start, random_events
from support.tabletop import Tabletop, filmed, ids, moving

THREE = Tabletop([moving(70, 70, 1), moving(230, 90, 1, look=1), moving(220, 190, 1, look=2)])
both_modes = pytest.mark.parametrize("mode", ["segnet", "egmm"])


def run(items, mode="segnet"):
    return list(Pipeline(Settings(mode=mode)).run(items))


def with_events(items, extra):
    """Adds `extra(start_us)` to each window's batch."""
    for item in items:
        if isinstance(item, EventBatch):
            events = join_events([item.events, extra(item.events["t_us"][0] // 25_000 * 25_000)])
            item = replace(item, events=events[events["t_us"].argsort(kind="stable")])
        yield item


def hot_pixels(start_us):
    """Thirty at 2 kHz, some of them side by side."""
    x, y = np.random.default_rng(0).integers((345, 260), size=(24, 2)).T
    x, y = np.append(x, x[:6] + 1), np.append(y, y[:6])
    return make_events(start_us + np.arange(0, 25_000, 500).repeat(30), *np.tile([x, y], 50), 1)


DISTURBANCES = {
    "hot pixels": lambda table: with_events(filmed(table, 16), hot_pixels),
    "noise": lambda table: filmed(table, 16, noise_hz=5),
    "100 Hz": lambda table: filmed(table, 16, flicker_depth=0.3, flicker_hz=100),
    "120 Hz": lambda table: filmed(table, 16, flicker_depth=0.3, flicker_hz=120),
}


@both_modes
@pytest.mark.parametrize("disturbed", DISTURBANCES.values(), ids=DISTURBANCES)
def test_a_disturbance_changes_no_object_and_makes_none(disturbed, mode):
    results = run(disturbed(THREE), mode)
    for index in range(4, 16):
        found = [matching_id(THREE.truth(index) == n, results[index].masks) for n in (1, 2, 3)]
        assert set(found) == ids(results[index]) == ids(results[4])
        assert len(set(found)) == 3
    assert not any(result.objects for result in run(disturbed(Tabletop([])), mode))


@both_modes
@pytest.mark.parametrize("gains", [(1, 0.04), (0.04, 1)], ids=["out", "on"])
def test_ids_survive_the_burst_as_the_light_changes(gains, mode):
    items = filmed(SwitchedLamp(THREE, 8 * WINDOW_US, 140_000, gains), 24)
    assert sum(len(getattr(item, "events", ())) for item in items) > 6 * 346 * 260
    results = run(items, mode)
    before, after = (
        [matching_id(THREE.truth(index) == n, results[index].masks) for n in (1, 2, 3)]
        for index in (7, 23)
    )
    assert 0 not in before
    assert after == before


@both_modes
@pytest.mark.parametrize("count", [0, 1, 5_000], ids=["no events", "one", "one instant"])
def test_at_rest_frames_keep_the_output_and_the_ids_going(count, mode):
    moving_part = filmed(THREE, 8)
    rest = [replace(moving_part[-1], mid_exposure_us=n * WINDOW_US) for n in range(9, 90)]
    events = random_events(np.random.default_rng(0), count, 1_010_000, 1_010_001, DAVIS346)
    rest.insert(32, EventBatch(events, DAVIS346))
    results = run(moving_part + rest, mode)
    assert len(results) == 89
    assert len(ids(results[7])) == 3
    for result in results[7:]:
        assert (ids(result), result.stale) == (ids(results[7]), False)
        for each in result.objects:
            grasp = each.outline.grasp
            assert np.isfinite([each.score, *grasp.point, grasp.angle, grasp.width]).all()


@both_modes
@pytest.mark.parametrize("noise_hz", [0.1, 1, 5])
def test_without_frames_the_masks_are_held_at_rest_whatever_the_noise(noise_hz, mode):
    moving_part = [item for item in demo_start() if isinstance(item, EventBatch)]
    count = round(noise_hz * 346 * 260)
    noise = random_events(np.random.default_rng(0), count, 300_000, 1_300_000, DAVIS346)
    results = run([*moving_part, EventBatch(noise, DAVIS346)], mode)
    assert [result.stale for result in results[1:]] == [False] * 11 + [True] * (len(results) - 12)
    assert results[-1].objects == results[11].objects != ()


@both_modes
@pytest.mark.parametrize("size", [Size(240, 180), Size(640, 480), Size(1280, 720)], ids=str)
def test_centroids_are_right_on_any_sensor_into_the_corners(size, mode):
    table = Tabletop([moving(x, y) for x in (34, 311) for y in (34, 225)] + [moving(173, 130)])
    frames = [item for item in filmed(table, 8) if isinstance(item, Frame)]
    usual = run(frames, mode)[-1]
    resized = [replace(f, image=cv2.resize(f.image, size)) for f in frames]
    found = np.array([each.outline.centroid for each in run(resized, mode)[-1].objects])
    assert len(found) == len(usual.objects) == 5
    for each in usual.objects:
        expected = (np.add(each.outline.centroid, 0.5) * size / DAVIS346) - 0.5
        assert np.abs(found - expected).max(axis=1).min() <= 1


def test_a_sensors_peak_rate_is_kept_whole_and_one_past_the_limit_is_thinned():
    rng = np.random.default_rng(0)
    for count in (300_000, MAX_WINDOW_EVENTS + 1):
        events = random_events(rng, count, 0, 25_000, DAVIS346)
        synchronizer = Synchronizer(UNFILTERED)
        (window,) = synchronizer.cut([EventBatch(events, DAVIS346)])
        assert len(window.events) == count - synchronizer.counters.events_dropped
        assert (len(window.events) == count) == (count <= MAX_WINDOW_EVENTS)
        assert np.ptp(window.events["t_us"]) > 24_900
        assert "load" in {p.kind for p in check_whole_stream(synchronizer, Settings()).problems}


@both_modes
def test_thresholds_take_effect_in_mid_stream(mode):
    settings, counts = Settings(mode=mode), []
    changes = {6: {"max_objects": 2}, 8: {"min_area_px": 5_000}, 10: {"min_area_px": 20}}
    for index, result in enumerate(Pipeline(settings).run(filmed(THREE, 12))):
        counts.append(len(result.objects))
        settings.tune(**changes.get(index, {}))
    assert counts[6:] == [3, 2, 2, 0, 0, 2]
