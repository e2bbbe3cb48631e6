"""The metrics, against brute force and against `vos-benchmark`."""

from itertools import permutations

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from evseg_ros.offline.evaluation.case_runs import WindowRow
from evseg_ros.offline.evaluation.cases import Truth
from evseg_ros.offline.evaluation.figures import sum_up
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.offline.evaluation.scores import score_tracking, score_window
from evseg_ros.pipeline import Result
from evseg_ros.sensor.data import Size, join_events
from evseg_ros.windows.window import Window
from support.optional import require

labels = arrays(np.uint16, (4, 5), elements=st.sampled_from([0, 1, 2, 3, 60_000]))


@given(labels, labels)
def test_the_matching_is_the_best_that_brute_force_finds(truth, found):
    def dice(pair):
        a, b = truth == pair[0], found == pair[1]
        return 2 * (a & b).sum() / (a.sum() + b.sum())

    true_ids, found_ids = (set(ids.ravel()) - {0} for ids in (truth, found))
    choices = permutations([*found_ids, *[-1] * len(true_ids)], len(true_ids))
    best = max(sum(map(dice, zip(true_ids, ids, strict=True))) for ids in choices)
    scores = overlap(truth, found)
    assert sum(map(dice, scores.matches.items())) == pytest.approx(best)
    assert len(set(scores.matches.values())) == len(scores.matches)
    renamed = sum((found == b) * a for a, b in scores.matches.items()) + 0 * found
    is_right = np.where(truth == 0, found == 0, renamed == truth)
    assert scores.accuracy == pytest.approx(is_right.mean())


def figures_of(truths, founds, ids_are_given=False):
    window = Window(0, 25_000, Size(*truths[0].shape[::-1]), join_events([]), None)
    scores = [
        score_window(Truth(0, truth), Result(window, found, ()))
        for truth, found in zip(truths, founds, strict=True)
    ]
    score_tracking(scores, ids_are_given=ids_are_given)
    return sum_up([[WindowRow("lit", 0, 0, 1.0, 0, 0, score) for score in scores]])


def blobs(seed, jitter):
    """Ellipses that drift, cross the picture's edge, cover each other and come and go."""
    rng, noise = np.random.default_rng(seed), np.random.default_rng(seed + jitter)
    places, frames = rng.uniform((0, 0), (346, 260), (4, 2)), []
    for step in range(8):
        frames.append(np.zeros((260, 346), np.uint16))
        for number, place in enumerate(places, start=1):
            x, y = (place + 9 * step + noise.normal(0, jitter, 2)).astype(int).tolist()
            if noise.random() > 0.25:
                cv2.ellipse(frames[-1], (x, y), (8 * number, 30), 40 * number, 0, 360, number, -1)
    return frames


@pytest.mark.parametrize("seed", range(6))
def test_j_and_f_are_those_of_vos_benchmark(seed):
    theirs = require("vos_benchmark.evaluator").Evaluator()
    truths, founds = blobs(seed, 0), blobs(seed, 4)
    for truth, found in list(zip(truths, founds, strict=True))[1:-1]:
        theirs.feed_frame(found, truth)
    j, f = (np.mean(list(by_object.values())) / 100 for by_object in theirs.conclude())
    ours = figures_of(truths, founds, ids_are_given=True)
    assert (ours["j"], ours["f"]) == pytest.approx((j, f), abs=1e-5)


def squares(*lefts_and_ids):
    image = np.zeros((260, 346), np.uint16)
    for left, object_id in lefts_and_ids:
        image[100:140, left : left + 40] = object_id
    return image


def test_one_window_by_hand():
    figures = figures_of([squares((20, 1), (200, 2))], [squares((24, 9))])
    assert figures["miou"] == pytest.approx((36 / 44 + 0) / 2)
    assert figures["overlap_f"] == pytest.approx(2 * 36 / (80 + 40))
    assert figures["pixel_accuracy"] == pytest.approx(1 - 40 * 48 / (346 * 260))
    assert figures["above_75"] == 50
    assert [figures[f"{kind}_objects"] for kind in ("true", "missed", "false")] == [2, 1, 0]
    # The top and bottom lie within 2 px, but for their ends. The sides, 4 px apart, do not.
    assert 0.33 < figures["boundary_f"] < 0.38
    assert not {"j", "id_switches"} & figures.keys()


def test_without_given_ids_an_object_gets_one_track_and_a_switch_counts():
    truths = [squares((20, 1))] * 7
    assert figures_of(truths, [squares((20, 9))] * 7)["j_and_f"] == 1
    switched = figures_of(truths, [squares((20, object_id)) for object_id in (9, 9, 9, 0, 9, 4, 4)])
    assert (switched["j"], switched["id_switches"], switched["miou"]) == pytest.approx(
        (0.6, 1, 6 / 7)
    )
