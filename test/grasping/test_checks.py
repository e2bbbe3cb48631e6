"""Each check and each part of the rating, on one candidate across a box."""

import numpy as np
import pytest

from evseg_ros.grasping import reasons
from evseg_ros.grasping.checks import TUNING, CheckedGrasps
from evseg_ros.grasping.collision import HEADROOM_M, Margins
from evseg_ros.mapping.scene_map import SUPPORT_PLANE
from evseg_ros.mapping.table import Table
from support.made_up_maps import GRIPPER, box, candidate, posts, scene

WIDE, MIDDLING, NARROW = range(3)
# These places lie under a finger at every opening.
BESIDE = np.linspace(0.02, 0.05, 16)


def check(shape=None, scene_map=None, across=0.001, vertical=0.001, **grasp):
    rig = Margins(np.array([across]), np.array([0.001]), vertical)
    return CheckedGrasps(shape or box(), scene_map or scene(), GRIPPER, candidate(**grasp), rig)


def refusal(checked):
    assert not checked.qualities.any()
    return checked.reason(WIDE, 0)


def quality(checked):
    return checked.qualities[WIDE, 0]


def test_a_box_in_the_open_passes_at_every_opening_and_rates_best_at_the_widest():
    checked = check()
    assert [checked.reason(row, 0) for row in range(3)] == ["", "", ""]
    wide, middling, narrow = checked.qualities[:, 0]
    assert 1 >= wide > middling > narrow > 0


def test_the_openings_leave_the_ample_the_fair_and_the_least_gap():
    gaps = (check().openings[:, 0] - 0.03) / 2
    assert gaps == pytest.approx(
        [TUNING.ample_gap_m, TUNING.fair_gap_m, TUNING.min_gap_m], abs=1e-4
    )


def test_no_opening_is_wider_than_the_grippers():
    assert check(box(width=0.07), width=0.07).openings.max() == GRIPPER.max_opening


def test_the_fingertips_keep_their_clearance_from_a_given_table():
    checked = check(box(height=0.13), scene(floor=Table.level(0.11)))
    assert check(box(height=0.03)).tips == pytest.approx(TUNING.given_clearance_m)
    assert checked.tips == pytest.approx(0.11 + TUNING.given_clearance_m)


def test_the_fingertips_clear_a_measured_table_by_its_uncertainty_and_the_rigs():
    measured = scene(floor=Table.level(0.0, sigma_m=0.002), is_floor_given=False)
    tips = check(box(height=0.03), measured, vertical=0.003).tips
    assert tips == pytest.approx(0.002 + 0.003 + TUNING.vertical_error_m)


def test_the_fingers_reach_only_part_of_their_length_down_a_tall_object():
    assert check(box(height=0.08)).tips == pytest.approx(0.08 - TUNING.deepest_share * 0.05)


def test_the_palm_stays_further_above_a_top_that_may_bulge():
    tips = check(box(height=0.08, bulge=0.02)).tips
    assert tips == pytest.approx(0.08 + 0.02 + TUNING.unseen_rise_m - 0.05)


def test_the_palm_stays_further_above_a_slender_object():
    slender, stout = (check(box(width, height=0.08), width=width) for width in (0.01, 0.03))
    assert (slender.tips > stout.tips + 0.01).all()


def test_a_print_on_the_table_is_too_flat():
    assert refusal(check(box(height=0.004))) == reasons.TOO_FLAT


def test_an_object_that_leaves_no_gap_is_too_wide():
    assert refusal(check(box(width=0.08), width=0.08)).startswith("it is too wide: 80 mm")


def test_a_poorer_rig_needs_a_wider_gap():
    assert quality(check(box(width=0.07), width=0.07)) > 0
    assert refusal(check(box(width=0.07), width=0.07, across=0.01)).startswith("it is too wide")


def test_an_object_that_hardly_rises_above_the_clearance_is_too_low():
    expected = reasons.too_low(TUNING.given_clearance_m, is_table_given=True)
    assert refusal(check(box(height=0.01))) == expected


def test_an_object_whose_top_is_too_uncertain_for_the_palm_is_unmeasured():
    assert refusal(check(box(height=0.08, top_sigma=0.02))) == reasons.UNMEASURED


def test_a_fixed_camera_blames_the_range_of_heights_instead():
    checked = check(box(height=0.08, bulge=0.045), scene(method=SUPPORT_PLANE))
    assert refusal(checked) == reasons.RANGE_TOO_WIDE


def test_an_object_that_the_picture_cuts_is_cropped():
    assert refusal(check(box(is_cropped=True))) == reasons.CROPPED


@pytest.mark.parametrize("columns", [np.s_[:47], np.s_[54:]], ids=["left", "right"])
def test_neither_finger_may_land_outside_the_picture(columns):
    is_valid = np.ones((100, 100), bool)
    is_valid[:, columns] = False
    assert refusal(check(scene_map=scene(is_valid=is_valid))) == reasons.CROPPED


def test_a_neighbour_under_a_finger_blocks_the_grasp():
    assert refusal(check(scene_map=scene(posts(BESIDE, 0.04)))) == reasons.BLOCKED


def test_a_tall_wall_under_the_palms_corner_blocks_the_grasp():
    assert refusal(check(scene_map=scene(posts(0.052 + 0.019j, 0.1)))) == reasons.BLOCKED


def test_unseen_space_blocks_the_grasp_with_a_reason_of_its_own():
    unseen = posts(BESIDE, 0.04, is_measured=False)
    assert refusal(check(scene_map=scene(unseen))) == reasons.UNSEEN
    assert refusal(check(scene_map=scene(unseen, method=SUPPORT_PLANE))) == reasons.UNSEEN_FIXED


def test_an_object_is_no_obstacle_to_itself():
    assert quality(check(scene_map=scene(posts(BESIDE, 0.04, owner=1)))) == quality(check())


def test_a_neighbour_that_blocks_the_wide_opening_leaves_the_narrow_one():
    checked = check(scene_map=scene(posts(0.045, 0.04)))
    assert checked.qualities[WIDE, 0] == 0
    assert checked.qualities[NARROW, 0] > 0


def test_a_low_neighbour_makes_the_grip_shallower_and_so_poorer():
    checked = check(scene_map=scene(posts(BESIDE, 0.02)))
    assert checked.tips == pytest.approx(0.02 + 0.001 + TUNING.vertical_error_m + HEADROOM_M)
    assert 0 < quality(checked) < quality(check())


def test_the_fingers_stay_above_a_neighbour_that_they_would_close_on():
    checked = check(scene_map=scene(posts(0.01, 0.02, owner=2)))
    assert checked.tips == pytest.approx(0.02 + 0.001 + TUNING.vertical_error_m + HEADROOM_M)


def test_no_opening_takes_a_wall_between_the_fingers_even_if_the_object_is_as_high():
    assert refusal(check(scene_map=scene(posts(0.018, 0.04)))) == reasons.BLOCKED


@pytest.mark.parametrize("fields", [{"score": 0.5}, {"edge_share": 0.5}, {"shoulder": 0.005}])
def test_an_uncertain_mask_or_a_low_shoulder_lowers_the_rating(fields):
    assert 0 < quality(check(box(**fields))) < quality(check())


def test_sides_that_give_no_hold_are_refused():
    assert refusal(check(hold=1e-4)) == reasons.NO_HOLD


def test_a_grasp_is_clear_whatever_its_rating_unless_it_is_blocked():
    assert check(hold=1e-4).is_clear.all()
    assert not check(scene_map=scene(posts(BESIDE, 0.04))).is_clear.any()


def test_the_first_failed_check_gives_the_reason():
    flat_wide_and_cropped = box(width=0.1, height=0.004, is_cropped=True)
    assert refusal(check(flat_wide_and_cropped, width=0.1)) == reasons.TOO_FLAT
