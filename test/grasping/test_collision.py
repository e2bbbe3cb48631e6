"""The open gripper, lowered past single posts."""

import numpy as np
import pytest

from evseg_ros.grasping.collision import (
    HEADROOM_M,
    Envelope,
    Margins,
    clearance_of,
    lower_gripper,
    palm_radius,
)
from evseg_ros.mapping.scene_map import Obstacles
from support.made_up_maps import CENTRE, GRIPPER, box, candidate, posts

# The fingers then span 25 to 35 mm from the middle, and 10 mm to each side.
# The palm spans 52.5 mm, and 20 mm to each side.
OPENING = 0.05
ENVELOPE = Envelope(OPENING, 0.085, 0.05, 0.02, 0.01)


def lower(obstacles, yaw=0.0, across=0.0, along=0.0, vertical=0.0, openings=(OPENING,), push=0.0):
    margins = Margins(np.array([across]), np.array([along]), vertical)
    return lower_gripper(
        candidate(yaw=yaw), np.array(openings)[:, None], obstacles, margins, GRIPPER, push
    )


def parts_stopped(descent):
    return {part for part, heights in descent._asdict().items() if heights.item() > -1}


def test_nothing_stops_the_gripper_in_an_empty_map():
    assert parts_stopped(lower(Obstacles.none())) == set()


@pytest.mark.parametrize("yaw", [0.0, 0.7])
@pytest.mark.parametrize(
    ("place", "parts"),
    [
        (0.0, {"fingers", "palm"}),
        (0.024, {"fingers", "palm"}),
        (0.026, {"fingers", "palm"}),
        (-0.034, {"fingers", "palm"}),
        (0.036, {"palm"}),
        (0.03 + 0.009j, {"fingers", "palm"}),
        (0.03 - 0.011j, {"palm"}),
        (0.011j, {"palm"}),
        (0.052 + 0.019j, {"palm"}),
        (0.053, set()),
        (-0.021j, set()),
    ],
)
def test_a_post_stops_only_the_parts_that_come_down_or_close_on_it(place, parts, yaw):
    assert parts_stopped(lower(posts(place * np.exp(1j * yaw), 0.03), yaw)) == parts


def test_the_fingers_stop_above_a_post_by_the_headroom_and_the_vertical_margin():
    descent = lower(posts(0.03, 0.02), vertical=0.003)
    assert descent.fingers.item() == pytest.approx(0.02 + 0.003 + HEADROOM_M)


def test_the_palm_lets_the_fingertips_go_a_fingers_length_below_a_post():
    descent = lower(posts(0.045, 0.08), vertical=0.003)
    assert descent.palm.item() == pytest.approx(0.08 + 0.003 + HEADROOM_M - 0.05)


def test_the_highest_post_under_a_finger_counts():
    parts = [posts(0.03, 0.01), posts(-0.03, 0.03), posts(0.031, 0.02), posts(0.2, 0.09)]
    assert lower(Obstacles.join(parts)).fingers.item() == pytest.approx(0.03 + HEADROOM_M)


@pytest.mark.parametrize("place", [0.038, 0.03 + 0.013j])
def test_a_post_reaches_as_far_as_its_radius(place):
    assert "fingers" not in parts_stopped(lower(posts(place, 0.03, radius=0.002)))
    assert "fingers" in parts_stopped(lower(posts(place, 0.03, radius=0.004)))


@pytest.mark.parametrize(
    ("place", "margin", "other"), [(0.038, "across", "along"), (0.03 + 0.013j, "along", "across")]
)
def test_each_margin_widens_the_fingers_in_its_own_direction(place, margin, other):
    assert "fingers" in parts_stopped(lower(posts(place, 0.03), **{margin: 0.004}))
    assert "fingers" not in parts_stopped(lower(posts(place, 0.03), **{other: 0.004}))


def test_each_opening_is_checked_by_itself():
    descent = lower(posts(0.04, 0.03), openings=(0.07, 0.05))
    assert (descent.fingers[:, 0] > 0).tolist() == [True, False]


@pytest.mark.parametrize(
    ("place", "radius", "is_stopped"),
    [(0.03, 0, True), (0.016, 0, True), (0.014, 0, False), (0.014, 0.012, True)],
)
def test_unseen_space_stops_the_fingers_unless_it_lies_within_the_objects_width(
    place, radius, is_stopped
):
    unseen = posts(place, 0.03, radius, is_measured=False)
    assert ("fingers" in parts_stopped(lower(unseen))) == is_stopped


@pytest.mark.parametrize(
    ("place", "parts"),
    [
        (0.044, {"fingers", "palm"}),
        (-0.024, {"fingers", "palm"}),
        (-0.026, {"palm"}),
        (-0.043, set()),
    ],
)
def test_a_gripper_that_stands_off_centre_is_checked_there(place, parts):
    assert parts_stopped(lower(posts(place, 0.03), push=0.01)) == parts


def test_the_palms_radius_is_the_distance_to_the_palms_corner():
    assert palm_radius(GRIPPER) == pytest.approx(np.hypot(0.0525, 0.02))


@pytest.mark.parametrize("yaw", [0.0, 0.7])
def test_an_object_between_the_fingers_can_slide_as_far_as_the_nearer_one(yaw):
    tips = CENTRE + 0.004 * np.exp(1j * yaw)
    clearance = clearance_of(box(yaw=yaw), np.array([tips.real, tips.imag, 0.01]), yaw, ENVELOPE)
    assert clearance == pytest.approx(0.025 - 0.015 - 0.004)


@pytest.mark.parametrize(("height", "half_span"), [(0.04, 0.035), (0.07, 0.0525)])
def test_a_neighbour_meets_the_palm_first_only_if_it_is_tall(height, half_span):
    tips = np.array([CENTRE.real + 0.1, CENTRE.imag, 0.01])
    clearance = clearance_of(box(height=height), tips, 0.0, ENVELOPE)
    assert clearance == pytest.approx(0.1 - 0.015 - half_span)
