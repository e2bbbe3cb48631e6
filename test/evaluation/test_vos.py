import numpy as np
import pytest

from evseg_ros.evaluation.vos import boundary_f, score_tracks


def square(left, value=1):
    labels = np.zeros((260, 346), np.uint16)
    labels[100:140, left : left + 40] = value
    return labels


def test_boundaries_match_within_four_pixels():
    assert boundary_f(square(100) > 0, square(104) > 0) == 1
    assert 0.4 < boundary_f(square(100) > 0, square(106) > 0) < 0.7
    assert boundary_f(square(100) > 0, square(100) > 1) == 0
    assert boundary_f(square(100) > 1, square(100) > 1) == 1


def test_the_first_and_last_frames_are_not_scored():
    scores = score_tracks([square(100)] * 4, [square(0), square(100), square(120), square(0)])
    assert scores.j == pytest.approx([(1 + 1 / 3) / 2])


def test_a_switch_is_a_match_with_another_id_and_a_gap_is_none():
    found = [square(100), square(100, 0), square(100), square(100, 2), square(100, 2)]
    assert score_tracks([square(100)] * 5, found).id_switches == 1
