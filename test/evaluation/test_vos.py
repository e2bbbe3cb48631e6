import numpy as np
import pytest

from evseg_ros.offline.evaluation.scores import score_tracks


def square(left, value=1):
    labels = np.zeros((260, 346), np.uint16)
    labels[100:140, left : left + 40] = value
    return labels


def test_boundaries_match_within_four_pixels():
    def f_of(found):
        return score_tracks([square(100)] * 3, [found] * 3).f[0]

    assert f_of(square(104)) == 1
    assert 0.4 < f_of(square(106)) < 0.7
    assert f_of(square(100, 0)) == 0


def test_the_first_and_last_frames_are_not_scored():
    scores = score_tracks([square(100)] * 4, [square(0), square(100), square(120), square(0)])
    assert scores.j == pytest.approx([(1 + 1 / 3) / 2])


def test_a_switch_is_a_match_with_another_id_and_a_gap_is_none():
    found = [square(100), square(100, 0), square(100), square(100, 2), square(100, 2)]
    assert score_tracks([square(100)] * 5, found).id_switches == 1
