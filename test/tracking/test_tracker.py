"""The shipped tracker, with no prompts."""

from dataclasses import replace

import numpy as np
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.evaluation.vos import matching_id
from evseg_ros.pipeline import Pipeline
from evseg_ros.resources import EGMM_MODEL, SEGNET_MODEL, shipped_file
from evseg_ros.settings import Settings
from evseg_ros.simulation.lamps import Switched
from evseg_ros.simulation.occluders import Covered
from evseg_ros.windows.window import WINDOW_US
from support.streams import demo_start
from support.tabletop import Tabletop, Thing, filmed, ids, moving, track

THREE = Tabletop([moving(70, 70, 0.5), moving(230, 90, 0.5, look=1), moving(240, 190, 0.5, look=2)])


def ids_of_things(table, results, index):
    truth = table.truth(index)
    return [matching_id(truth == n + 1, results[index].masks) for n in range(len(table.things))]


def test_ids_and_masks_outlast_the_light():
    results = track(filmed(Switched(THREE, 8 * WINDOW_US, 30_000, (1, 0.04)), 40))
    first = ids_of_things(THREE, results, 3)
    assert 0 not in first
    for index in range(3, 40):
        assert ids_of_things(THREE, results, index) == first
        assert ids(results[index]) == set(first)


def test_an_object_hidden_for_a_second_gets_its_id_back():
    times_us = tuple(WINDOW_US * each for each in (6, 22, 66, 82))
    results = track(filmed(Covered(THREE, times_us, (0, 160, 160, 0)), 92))
    before = ids_of_things(THREE, results, 5)
    assert 0 not in before
    assert not any(before[0] in ids(result) for result in results[24:64])
    assert ids_of_things(THREE, results, 91) == before


def test_the_id_of_an_object_that_leaves_never_goes_to_its_twin():
    leaver = Thing(lambda window: (290 + 6 * max(window - 6, 0), 80))
    twin = Thing(lambda window: (max(400 - 6 * max(window - 24, 0), 290), 80))
    table = Tabletop([leaver, twin, moving(100, 170, look=1)])
    results = track(filmed(table, 56))
    old, _, stays = ids_of_things(table, results, 5)
    _, new, stayed = ids_of_things(table, results, 55)
    assert len({0, old, new, stays}) == 4
    assert stayed == stays
    assert not any(old in ids(result) for result in results[24:])


def test_twins_that_pass_each_other_keep_their_ids():
    table = Tabletop([moving(90, 110, 4), moving(250, 150, -4)])
    results = track(filmed(table, 40))
    assert ids_of_things(table, results, 39) == ids_of_things(table, results, 3)
    assert len(ids(results[39])) == 2


def test_objects_past_capacity_are_reported_in_every_window():
    results = track(filmed(THREE, 16), max_tracked=1)
    first = ids_of_things(THREE, results, 3)
    assert len({0, *first}) == 4
    assert all(ids_of_things(THREE, results, index) == first for index in range(3, 16))


def test_a_bare_table_stays_empty():
    assert not any(result.objects for result in track(filmed(Tabletop([]), 12)))


def test_a_jump_of_the_clock_starts_afresh_with_the_same_masks():
    pipeline = Pipeline(Settings(mode="egmm"))
    windows = list(Pipeline().synchronizer.cut(demo_start()))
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
