import numpy as np
import pytest

from cases.clips import Clip, numbered_truths
from evseg_ros.offline.evaluation.figures import exact_figures


def score_tracks(truths, found):
    clip = Clip([], numbered_truths(truths)).prompted()
    return exact_figures([clip.score_masks(found).rows])


def square(left, value=1):
    labels = np.zeros((260, 346), np.uint16)
    labels[100:140, left : left + 40] = value
    return labels


def test_boundaries_match_within_four_pixels():
    def f_of(found):
        return score_tracks([square(100)] * 3, [found] * 3)["f"]

    assert f_of(square(104)) == 1
    assert 0.4 < f_of(square(106)) < 0.7
    assert f_of(square(100, 0)) == 0


def test_the_first_and_last_frames_are_not_scored():
    scores = score_tracks([square(100)] * 4, [square(0), square(100), square(120), square(0)])
    assert scores["j"] == pytest.approx((1 + 1 / 3) / 2)


def test_a_switch_is_a_match_with_another_id_and_a_gap_is_none():
    found = [square(100), square(100, 0), square(100), square(100, 2), square(100, 2)]
    assert score_tracks([square(100)] * 5, found)["id_switches"] == 1


def test_with_a_prompt_only_its_objects_count_and_only_under_their_own_ids():
    truths = [square(100), *[square(100) + square(200, 2)] * 2]
    assert score_tracks(truths, [square(100)] * 3)["j"] == 1
    assert score_tracks(truths, [square(100, 7)] * 3)["j"] == 0
