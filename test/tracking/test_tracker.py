"""The shipped models on a drawn table, with no prompts."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from cases.occluders import OccludedSource
from evseg_ros.errors import EvsegError
from evseg_ros.inference.detector import Detector
from evseg_ros.offline.evaluation.vos import jaccard
from evseg_ros.offline.simulation.radiance.lamps import SwitchedLamp
from evseg_ros.pipeline import Perception, Pipeline
from evseg_ros.resources import EGMM_MODEL, SEGNET_MODEL, shipped_file
from evseg_ros.sensor.data import EventBatch
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US
from matching import matching_id
from support.streams import demo_start
from support.tabletop import Tabletop, Thing, filmed, ids, moving, track

PLACES = (70, 70), (230, 90), (240, 190)
THREE = Tabletop([moving(*place, 0.5, look=look) for look, place in enumerate(PLACES)])
AT_REST = Tabletop([moving(*place, look=look) for look, place in enumerate(PLACES)])

both_modes = pytest.mark.parametrize("mode", ["segnet", "egmm"])


def ids_of_things(table, results, index):
    truth = table.truth(index)
    return [matching_id(truth == n + 1, results[index].masks) for n in range(len(table.things))]


@pytest.fixture
def detections(monkeypatch):
    """Gets an entry each time that the detector runs."""
    calls, detect = [], Detector.detect
    monkeypatch.setattr(Detector, "detect", lambda *given: calls.append(1) or detect(*given))
    return calls


@both_modes
def test_ids_and_masks_outlast_the_light(mode):
    results = track(filmed(SwitchedLamp(THREE, 8 * WINDOW_US, 30_000, (1, 0.04)), 40), mode=mode)
    first = ids_of_things(THREE, results, 3)
    assert 0 not in first
    for index in range(3, 40):
        assert ids_of_things(THREE, results, index) == first
        assert ids(results[index]) == set(first)


@both_modes
def test_an_object_hidden_for_a_second_gets_its_id_back(mode):
    times_us = tuple(WINDOW_US * each for each in (6, 22, 66, 82))
    results = track(filmed(OccludedSource(THREE, times_us, (0, 160, 160, 0)), 92), mode=mode)
    before = ids_of_things(THREE, results, 5)
    assert 0 not in before
    assert not any(before[0] in ids(result) for result in results[24:64])
    assert ids_of_things(THREE, results, 91) == before


@both_modes
def test_the_id_of_an_object_that_leaves_never_goes_to_its_twin(mode):
    leaver = Thing(lambda window: (290 + 6 * max(window - 6, 0), 80))
    twin = Thing(lambda window: (max(400 - 6 * max(window - 24, 0), 290), 80))
    table = Tabletop([leaver, twin, moving(100, 170, look=1)])
    results = track(filmed(table, 56), mode=mode)
    old, _, stays = ids_of_things(table, results, 5)
    _, new, stayed = ids_of_things(table, results, 55)
    assert len({0, old, new, stays}) == 4
    assert stayed == stays
    assert not any(old in ids(result) for result in results[24:])


@both_modes
def test_twins_that_pass_each_other_keep_their_ids(mode):
    table = Tabletop([moving(90, 110, 4), moving(250, 150, -4)])
    results = track(filmed(table, 40), mode=mode)
    assert ids_of_things(table, results, 39) == ids_of_things(table, results, 3)
    assert len(ids(results[39])) == 2


@both_modes
@pytest.mark.parametrize("speed", [0, 2])
def test_an_object_that_comes_or_goes_is_noticed_within_six_windows(mode, speed):
    def present(start, stop, x, y):
        return Thing(lambda w: (x + speed * w, y) if start <= w < stop else (-99, -99), look=1)

    table = Tabletop(
        [moving(60, 70, speed), present(0, 20.5, 60, 190), present(30.5, 99, 160, 120)]
    )
    results = track(filmed(table, 40), mode=mode)
    stays, goes, _ = ids_of_things(table, results, 19)
    assert ids(results[19]) == {stays, goes}
    assert ids(results[25]) == {stays}
    comes = ids_of_things(table, results, 35)[2]
    assert ids(results[35]) == {stays, comes}
    assert comes not in (0, stays, goes)


@both_modes
def test_without_frames_objects_and_ids_outlast_braking_and_a_long_rest(mode):
    def travelled(window):
        speeds = np.interp(np.arange(0, window, 0.25), [16, 24, 124, 132], [2, 0, 0, -2])
        return speeds.sum() / 4

    table = Tabletop(
        [
            Thing(lambda window, x=x, y=y: (x + travelled(window), y + travelled(window) / 2), look)
            for look, (x, y) in enumerate(PLACES)
        ]
    )
    events = [item for item in filmed(table, 144) if isinstance(item, EventBatch)]
    results = track(events, mode=mode)
    first = ids_of_things(table, results, 14)
    assert len({0, *first}) == 4
    assert all(ids(result) == set(first) for result in results[14:])
    assert all(result.stale for result in results[30:120])
    assert ids_of_things(table, results, 100) == ids_of_things(table, results, 142) == first


@pytest.mark.parametrize("windows", [0, 2, 8])
def test_masks_are_right_for_their_own_window_however_late_the_detections_are(windows):
    table = Tabletop([moving(60, 70, 5), moving(280, 190, -3, -1, look=1), moving(60, 200, look=2)])
    results = track(filmed(table, 30), mode="segnet", detection_windows=windows)
    found = ids_of_things(table, results, 3)
    for index in range(3, 30):
        for number, object_id in enumerate(found, start=1):
            assert jaccard(table.truth(index) == number, results[index].masks == object_id) > 0.8


@both_modes
def test_a_scene_at_rest_is_seldom_detected_and_never_drawn_again(mode, detections):
    results = track(filmed(AT_REST, 60), mode=mode, large_model="none")
    assert len(ids(results[-1])) == 3
    assert len(detections) <= 5
    assert len({id(result.masks) for result in results[12:]}) <= 2


def test_a_new_threshold_takes_effect_within_six_windows_even_at_rest():
    pipeline, counts = Pipeline(), []
    for index, window in enumerate(pipeline.synchronizer.cut(filmed(AT_REST, 26))):
        pipeline.settings.tune(score_threshold=1.0 if index < 20 else 0.3)
        counts += [len(result.objects) for result in pipeline.step(window)]
    assert (counts[19], counts[25]) == (0, 3)


def test_live_windows_go_on_while_the_detector_is_busy(monkeypatch):
    pipeline, may_finish = (
        Pipeline(perception=Perception(Settings(), lambda: True)),
        threading.Event(),
    )
    windows, results = list(pipeline.synchronizer.cut(filmed(THREE, 24))), []
    while not (results and results[-1].objects):
        results += pipeline.step(windows[len(results)])
        pipeline.perception._tracker._worker.submit(int).result()
    detect = Detector.detect
    monkeypatch.setattr(Detector, "detect", lambda *given: may_finish.wait() and detect(*given))
    try:
        for window in windows[len(results) :]:
            results += pipeline.step(window)
    finally:
        may_finish.set()
    assert len({0, *ids_of_things(THREE, results, 23)}) == 4


def test_objects_past_capacity_are_reported_in_every_window():
    results = track(filmed(THREE, 16), max_tracked=1)
    first = ids_of_things(THREE, results, 3)
    assert len({0, *first}) == 4
    assert all(ids_of_things(THREE, results, index) == first for index in range(3, 16))


@both_modes
def test_a_bare_table_stays_empty(mode):
    assert not any(result.objects for result in track(filmed(Tabletop([]), 12), mode=mode))


@both_modes
def test_a_jump_of_the_clock_starts_afresh_with_the_same_masks(mode):
    pipeline = Pipeline(Settings(mode=mode))
    windows = list(pipeline.synchronizer.cut(demo_start()))
    first, second = (
        [pipeline.step(replace(window, epoch=epoch))[0] for window in windows] for epoch in (0, 1)
    )
    assert ids(first[-1])
    assert not ids(first[-1]) & ids(second[-1])
    assert all(np.array_equal(a.masks > 0, b.masks > 0) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mode": "egmm", "model": SEGNET_MODEL}, "kind is segnet, but egmm"),
        ({"mode": "egmm", "segmenter_model": EGMM_MODEL}, "kind is egmm, but segnet"),
        ({"model": EGMM_MODEL}, "kind is egmm, but segnet"),
    ],
)
def test_a_model_of_the_other_kind_is_refused(settings, cause):
    paths = {name: str(shipped_file(file)) for name, file in settings.items() if name != "mode"}
    with pytest.raises(EvsegError, match=cause):
        Pipeline(Settings(**settings | paths))
