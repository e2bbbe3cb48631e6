"""The choice among one object's grasps, in maps that are made up."""

from dataclasses import replace

import numpy as np
import pytest

from evseg_ros.grasping import reasons
from evseg_ros.grasping.jaws import JawGraspPlanner
from support.made_up_maps import CENTRE, GRIPPER, FixedRigErrors, box, posts, scene

CUBE = box(0.04, 0.04)


def grasps(shape, scene_map=None, last=None, **options):
    return JawGraspPlanner(shape, scene_map or scene(), GRIPPER, last, **options)


def closes_along(plan, yaw):
    return abs(np.sin(plan.yaw - yaw)) < 1e-3


@pytest.mark.parametrize("yaw", [0.0, 0.5, -1.2])
def test_a_box_is_gripped_across_its_middle(yaw):
    plan = grasps(box(yaw=yaw)).best()
    assert plan.reason == ""
    assert (plan.yaw, plan.width) == pytest.approx((yaw, 0.03), abs=1e-4)
    assert plan.position == pytest.approx([CENTRE.real, CENTRE.imag, 0.008], abs=1e-4)
    assert plan.width < plan.opening <= GRIPPER.max_opening


def test_the_yaw_is_the_one_of_two_that_turns_the_wrist_least():
    first = grasps(box(yaw=2.0)).best()
    assert first.yaw == pytest.approx(2.0 - np.pi)
    assert grasps(box(yaw=2.0), last=replace(first, yaw=1.5)).best().yaw == pytest.approx(2.0)


@pytest.mark.parametrize(("wall", "yaw"), [(1, np.pi / 2), (1j, 0.0)])
def test_the_fingers_close_along_a_wall_that_is_beside_the_object(wall, yaw):
    places = wall * (0.035 + 1j * np.linspace(-0.1, 0.1, 100))
    plan = grasps(CUBE, scene(posts(places, 0.04, radius=0.008))).best()
    assert plan.reason == ""
    assert closes_along(plan, yaw)


def test_the_fingers_do_not_straddle_a_thin_wall_beside_the_object():
    wall = posts(0.03 + 1j * np.linspace(-0.1, 0.1, 100), 0.04, radius=0.002)
    assert closes_along(grasps(CUBE, scene(wall)).best(), np.pi / 2)


def test_a_higher_thing_between_the_fingers_rules_the_grasp_out():
    wall = posts(0.028 + 1j * np.linspace(-0.1, 0.1, 100), 0.052, radius=0.001)
    assert not grasps(box(0.04, 0.16), scene(wall)).best().quality


def test_the_grasp_moves_along_the_object_to_clear_a_neighbour():
    plan = grasps(box(length=0.12), scene(posts(np.linspace(0.02, 0.05, 16) + 0.005j, 0.04))).best()
    assert plan.reason == ""
    assert plan.position[1] < CENTRE.imag - 0.01


@pytest.mark.parametrize(("bounds", "yaw"), [((0.02, 0.001), np.pi / 2), ((0.001, 0.02), 0.0)])
def test_the_fingers_close_in_the_direction_in_which_the_rig_is_surest(bounds, yaw):
    plan = grasps(box(0.06, 0.06), scene(rig=FixedRigErrors(*bounds, 0.001))).best()
    assert plan.reason == ""
    assert closes_along(plan, yaw)


@pytest.mark.parametrize(("length", "yaw"), [(0.042, np.pi / 2), (0.07, 0.0)])
def test_the_last_grasp_is_kept_unless_another_is_much_better(length, yaw):
    shape = box(0.04, length)
    fresh = grasps(shape).best()
    assert closes_along(fresh, 0.0)
    assert closes_along(grasps(shape, last=replace(fresh, yaw=np.pi / 2)).best(), yaw)


def test_a_last_grasp_that_could_not_be_done_is_not_favoured():
    shape = box(0.04, 0.042)
    failed = replace(grasps(shape).best(), yaw=np.pi / 2, quality=0.0)
    assert closes_along(grasps(shape, last=failed).best(), 0.0)


def test_the_ranking_starts_with_the_best_and_has_only_grasps_that_can_be_done():
    planned = grasps(box(length=0.12))
    qualities = [plan.quality for plan in planned.ranked()]
    assert len(qualities) > 1
    assert qualities == sorted(qualities, reverse=True)
    assert qualities[0] == planned.best().quality
    assert qualities[-1] > 0


def test_a_thorough_search_offers_more_grasps():
    usual, thorough = (list(grasps(CUBE, is_thorough=flag).ranked()) for flag in (False, True))
    assert len(thorough) > len(usual)


def test_the_grasp_that_came_closest_gives_the_reason():
    # The rig's error along x makes the box too wide for the grasps that would hold best.
    ring = posts(0.04 * np.exp(1j * np.arange(50)), 0.1, radius=0.01)
    planned = grasps(box(0.04, 0.05), scene(ring, rig=FixedRigErrors(0.04, 0.001, 0.001)))
    assert (planned.best().quality, planned.best().reason) == (0, reasons.BLOCKED)
    assert list(planned.ranked()) == []


def test_a_map_that_refuses_gives_no_grasp():
    planned = grasps(box(), scene(refusal=reasons.MOVING))
    assert (planned.best().quality, planned.best().reason) == (0, reasons.MOVING)
    assert list(planned.ranked()) == []
