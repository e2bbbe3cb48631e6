"""An object's heights at a candidate's fingers and under its palm."""

import numpy as np
import pytest

from evseg_ros.grasping.profiles import profile_of
from support.made_up_maps import CENTRE, GRIPPER, box, candidate


def edge(x, height, start=-0.008, end=0.008, count=12):
    """Returns (3, N) points on a level line along y, as offsets from the box's centre."""
    return np.array([np.full(count, x), np.linspace(start, end, count), np.full(count, height)])


def profile(*edges, yaw=0.0):
    """Returns the two contacts and the top, for a box with a shoulder of 45 and a top of 60 mm."""
    x, y, z = np.hstack([np.zeros((3, 0)), *edges])
    places = CENTRE + (x + 1j * y) * np.exp(1j * yaw)
    points = np.array([places.real, places.imag, z])
    shape = box(length=0.2, height=0.06, yaw=yaw, shoulder=0.045, points=points)
    contacts, tops = profile_of(shape, candidate(yaw=yaw), GRIPPER.finger_width)
    return contacts[:, 0].tolist(), tops.item()


def test_the_shoulder_and_the_top_stand_in_without_edges():
    assert profile() == ([0.045, 0.045], 0.06)


@pytest.mark.parametrize("yaw", [0.0, 0.7])
def test_each_finger_meets_the_edge_on_its_own_side(yaw):
    contacts, top = profile(edge(0.015, 0.02), edge(-0.015, 0.03), yaw=yaw)
    assert contacts == pytest.approx([0.02, 0.03])
    assert top == pytest.approx(0.03)


def test_the_shoulder_stands_in_for_a_finger_that_meets_no_edge():
    assert profile(edge(0.015, 0.02))[0] == pytest.approx([0.02, 0.045])


def test_the_high_end_of_a_tilted_object_does_not_count_at_its_low_end():
    contacts, top = profile(edge(0.015, 0.02), edge(0.015, 0.06, start=0.05, end=0.1))
    assert (contacts[0], top) == pytest.approx((0.02, 0.02))


def test_an_edge_beside_the_fingers_counts_only_for_the_palm():
    contacts, top = profile(edge(0.015, 0.02), edge(0.015, 0.05, start=0.02, end=0.03))
    assert (contacts[0], top) == pytest.approx((0.02, 0.05))


def test_an_edge_that_is_set_back_gives_a_lower_contact():
    assert profile(edge(0.01, 0.04))[0][0] == pytest.approx(0.04 - 2 * 0.005)


def test_a_ridge_in_the_middle_gives_no_contact():
    contacts, top = profile(edge(0.015, 0.01), edge(0.0, 0.055))
    assert (contacts[0], top) == pytest.approx((0.01, 0.055))


@pytest.mark.parametrize(("count", "expected"), [(1, 0.02), (2, 0.05)])
def test_one_high_point_is_an_outlier_but_two_are_not(count, expected):
    contacts, top = profile(edge(0.015, 0.02), edge(0.015, 0.05, count=count))
    assert (contacts[0], top) == pytest.approx((expected, expected))


def test_a_few_points_under_the_palm_do_not_lower_the_top():
    assert profile(edge(0.015, 0.02, count=5))[1] == 0.06


def test_no_edge_raises_the_top_above_the_objects_own():
    assert profile(edge(0.015, 0.09))[1] == 0.06
