"""The sampling of candidate grasps on simple outlines."""

import numpy as np
import pytest

from evseg_ros.grasping.candidates import sample_candidates
from support.made_up_maps import CENTRE, GRIPPER, box, prism

# Its sides converge towards +y, where they meet at 28 degrees.
WEDGE = prism([-0.03 - 0.04j, 0.03 - 0.04j, 0.08j])


def sample(shape, slack_m=0.0, yaws=(), places=1):
    finger_m = GRIPPER.finger_width
    return sample_candidates(shape.outline, shape.centroid, finger_m, slack_m, list(yaws), places)


def along_x(shape, places=1, **options):
    return sample(shape, yaws=[0.0], places=places, **options).where(np.s_[-places:])


@pytest.mark.parametrize("yaw", [0.0, 0.3, 1.1, -0.8])
def test_the_first_candidate_closes_across_the_narrowest_direction(yaw):
    first = sample(box(yaw=yaw)).where(0)
    assert np.sin(np.angle(first.closings) - yaw) == pytest.approx(0, abs=1e-6)
    assert first.middles == pytest.approx(CENTRE, abs=1e-5)
    assert (first.widths, first.holds) == pytest.approx((0.03, 1), abs=1e-5)


def test_the_directions_cover_half_a_turn_evenly():
    closings = sample(box()).closings
    assert np.abs(closings) == pytest.approx(1)
    assert np.angle(closings[1:] / closings[:-1]) == pytest.approx(np.pi / len(closings))


def test_a_given_yaw_is_tried_too():
    assert np.angle(sample(box(), yaws=[0.123]).closings[-1]) == pytest.approx(0.123)


def test_the_places_lie_along_the_object_on_both_sides_of_its_centroid():
    offsets = along_x(box(), places=7).middles - CENTRE
    assert offsets.real == pytest.approx(0, abs=1e-5)
    assert np.sort(offsets.imag) == pytest.approx(-np.sort(offsets.imag)[::-1], abs=1e-5)
    assert 0.02 < offsets.imag.max() < 0.04


def test_the_hold_falls_with_the_distance_from_the_centroid():
    holds = along_x(box(length=0.2), places=7).holds
    assert holds[1::2] == pytest.approx(holds[2::2])
    assert (np.diff(holds[::2]) < -0.01).all()


def test_the_hold_falls_as_the_sides_face_away_from_the_fingers():
    holds = sample(box(), yaws=[0.0, 0.2, 0.5]).holds[-3:]
    assert holds[0] > holds[1] + 0.1
    assert holds[2] < 0.5


def test_the_width_is_the_greatest_between_the_fingers():
    # The finger's side is 10 mm from the centroid, and so 90 mm from the tip.
    assert along_x(WEDGE).widths == pytest.approx(0.09 / 2, abs=0.0015)


def test_the_width_allows_for_fingers_that_land_beside_their_place():
    assert along_x(WEDGE, slack_m=0.02).widths == pytest.approx(0.11 / 2, abs=0.0015)


def test_the_middle_is_between_the_sides_even_where_the_centroid_is_not():
    right_angled = prism([0, 0.06, 0.12j])
    grasp = along_x(right_angled)
    assert (grasp.middles - CENTRE).real == pytest.approx(grasp.widths / 2, abs=1e-4)


def test_a_repeated_corner_changes_nothing():
    outline = box().outline
    repeated = sample(box(outline=outline[[0, 1, 1, 2, 3]])).where(0)
    assert (repeated.widths, repeated.holds) == pytest.approx((0.03, 1), abs=1e-5)
