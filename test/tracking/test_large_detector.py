"""The large model beside the small one."""

import threading
from collections import Counter
from contextlib import contextmanager

import pytest

from evseg_ros.inference.detector import Detector, open_detectors
from evseg_ros.pipeline import Perception, Pipeline
from evseg_ros.resources import SEGNET_MODEL, shipped_file
from evseg_ros.sensor.data import EventBatch
from evseg_ros.settings import Settings
from evseg_ros.tracking import motion
from matching import matching_id
from support.tabletop import Tabletop, Thing, filmed, ids, moving, track

OWN = str(shipped_file(SEGNET_MODEL))
TWO = Tabletop([moving(60, 70, 2), moving(80, 190, 2, look=1)])


def on_large_keyframes(monkeypatch, action):
    """The small model stands in for the large one, and is told apart by being opened first."""
    opened, start, detect = [], Detector.__init__, Detector.detect

    def noted(detector, *given):
        opened.append(detector)
        start(detector, *given)

    def acting(detector, *given):
        if detector is opened[0]:
            action()
        return detect(detector, *given)

    monkeypatch.setattr(Detector, "__init__", noted)
    monkeypatch.setattr(Detector, "detect", acting)


@pytest.mark.parametrize(
    ("settings", "is_used"),
    [
        ({}, True),
        ({"large_model": "none"}, False),
        ({"model": OWN}, False),
        ({"mode": "egmm", "segmenter_model": OWN}, False),
        ({"model": OWN, "large_model": OWN}, True),
    ],
)
def test_the_shipped_large_model_never_overrules_a_users_own_segmenter(settings, is_used):
    assert bool(open_detectors(Settings(provider="cpu", **settings))[1]) == is_used


@pytest.mark.parametrize(("has_frames", "count"), [(True, 2), (False, 0)])
def test_it_runs_once_a_second_and_only_on_frames(monkeypatch, has_frames, count):
    calls = []
    on_large_keyframes(monkeypatch, lambda: calls.append(1))
    items = [item for item in filmed(TWO, 80) if has_frames or isinstance(item, EventBatch)]
    track(items, mode="segnet", large_model=OWN)
    assert len(calls) == count


@pytest.mark.parametrize("speed", [0, 2])
def test_what_came_or_went_while_it_worked_stays_so(speed):
    def present(start, stop, x, y):
        return Thing(lambda w: (x + speed * w, y) if start <= w < stop else (-99, -99), look=1)

    things = [moving(60, 70, speed), present(0, 11.5, 60, 190), present(11.5, 99, 200, 120)]
    table = Tabletop(things)
    results = track(filmed(table, 32), mode="segnet")
    stays, comes = (matching_id(table.truth(18) == n, results[18].masks) for n in (1, 3))
    assert len({0, stays, comes}) == 3
    assert all(ids(result) == {stays, comes} for result in results[18:])


def test_live_windows_and_the_small_model_go_on_while_it_is_busy(monkeypatch):
    may_finish = threading.Event()
    on_large_keyframes(monkeypatch, may_finish.wait)
    pipeline = Pipeline(perception=Perception(Settings(large_model=OWN), lambda: True))
    late = Thing(lambda window: (250, 120) if window > 28.5 else (-99, -99))
    try:
        for window in pipeline.synchronizer.cut(filmed(Tabletop([*TWO.things, late]), 38)):
            [result] = pipeline.step(window)
            pipeline.perception._tracker._worker.submit(int).result()
    finally:
        may_finish.set()
    assert len(result.objects) == 3


@contextmanager
def live_run(may_finish, windows):
    """Gives a live tracker, and steps that yield each window's index once it is processed."""
    pipeline = Pipeline(perception=Perception(Settings(large_model=OWN), lambda: True))
    tracker = pipeline.perception._tracker

    def steps():
        for index, window in enumerate(pipeline.synchronizer.cut(filmed(TWO, windows))):
            pipeline.step(window)
            tracker._worker.submit(int).result()
            yield index

    try:
        yield tracker, steps()
    finally:
        may_finish.set()


def test_no_one_window_has_to_carry_a_late_detection_through_all_its_delay(monkeypatch):
    may_finish, alignments, align = threading.Event(), Counter(), motion.align_objects
    on_large_keyframes(monkeypatch, may_finish.wait)

    def counted(*given, **named):
        alignments[index + 1] += threading.current_thread() is threading.main_thread()
        return align(*given, **named)

    monkeypatch.setattr(motion, "align_objects", counted)
    index = -1
    with live_run(may_finish, 40) as (tracker, steps):
        for index in steps:
            if index == 35:
                assert not any(track.large_share for track in tracker.table.tracks)
                may_finish.set()
                tracker._large_worker.submit(int).result()
    assert all(track.large_share for track in tracker.table.tracks)
    assert max(alignments.values()) <= 4


@pytest.mark.parametrize(("late_windows", "count"), [(0, 2), (14, 1)])
def test_a_late_detection_puts_the_next_one_off(monkeypatch, late_windows, count):
    may_finish, calls = threading.Event(), []
    on_large_keyframes(monkeypatch, lambda: calls.append(may_finish.wait()))
    with live_run(may_finish, 64) as (tracker, steps):
        for index in steps:
            if index >= 19 + late_windows:
                may_finish.set()
                tracker._large_worker.submit(int).result()
    assert len(calls) == count
