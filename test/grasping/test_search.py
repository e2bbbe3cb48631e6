"""The search for jaw grasps on request, in maps that are made up."""

from dataclasses import replace

import numpy as np
import pytest

from evseg_ros.grasping.jaws import JawGraspPlanner
from evseg_ros.grasping.search import JawGraspSearch
from evseg_ros.grasping.slides import loses_clearance
from support.made_up_maps import CENTRE, GRIPPER, box, posts, scene


def measured(shape):
    """Returns the shape with edges all around its top."""
    sides = np.linspace(shape.outline, np.roll(shape.outline, -1, axis=0), 30).reshape(-1, 2)
    return replace(shape, points=np.insert(sides, 2, shape.top, axis=1).T)


def search(shape, *obstacles, **fields):
    return list(JawGraspSearch(shape, scene(*obstacles, **fields), GRIPPER).ranked())


BAR = measured(box(0.03, 0.12))


def test_a_free_box_is_gripped_across_its_middle():
    plans = search(BAR)
    assert plans[0].position == pytest.approx([CENTRE.real, CENTRE.imag, 0.008], abs=1e-4)
    assert (plans[0].yaw, plans[0].width) == pytest.approx((0, 0.03), abs=1e-4)
    assert plans[0].quality == max(plan.quality for plan in plans) > 0.5


@pytest.mark.parametrize("side", [-1, 1])
def test_beside_a_wall_the_jaws_stand_off_centre(side):
    wall = posts(side * 0.042 + 1j * np.linspace(-0.2, 0.2, 200), 0.12)
    assert not list(JawGraspPlanner(BAR, scene(wall), GRIPPER, is_thorough=True).ranked())
    best = search(BAR, wall)[0]
    shift_m = side * (best.position[0] - CENTRE.real)
    palm_m, finger_m = shift_m + 0.0525, shift_m + best.opening / 2
    assert best.quality > GRIPPER.min_grasp_score
    assert palm_m < 0.042 - 0.004
    assert finger_m > 0.015 + 0.004
    assert best.opening <= GRIPPER.max_opening + 1e-9


@pytest.mark.parametrize("kind", [{}, {"owner": 2}, {"is_measured": False}])
@pytest.mark.parametrize("side", [-1, 1])
def test_no_finger_reaches_over_a_wall_for_an_object_that_lies_against_it(side, kind):
    """The wall is thin and a little lower than the object, and it may have a mask."""
    shape = measured(box(0.04, 0.05, height=0.06))
    wall = posts(side * 0.022 + 1j * np.linspace(-0.2, 0.2, 200), 0.058, **kind)
    on_topic = list(JawGraspPlanner(shape, scene(wall), GRIPPER, is_thorough=True).ranked())
    for plans in (search(shape, wall), on_topic):
        assert plans
        for plan in plans:
            reach_m = (plan.opening / 2 + 0.01) * abs(np.cos(plan.yaw))
            assert side * (plan.position[0] - CENTRE.real) + reach_m < 0.022


@pytest.mark.parametrize("seed", range(4))
def test_no_grasp_comes_near_a_column_even_if_it_is_wide_or_unmeasured(seed):
    rng = np.random.default_rng(seed)
    places = rng.uniform(0.04, 0.09, 12) * np.exp(2j * np.pi * rng.random(12))
    heights, radii = rng.uniform(0.01, 0.07, 12), rng.uniform(0, 0.008, 12)
    columns = [
        posts(*column, is_measured=False) for column in zip(places, heights, radii, strict=True)
    ]
    plans = search(measured(box(0.03, 0.04)), *columns)
    assert plans
    for plan in plans:
        local = (CENTRE + places - complex(*plan.position[:2])) * np.exp(-1j * plan.yaw)
        across, along = np.abs(local.real), np.abs(local.imag)
        fingers = np.maximum(across - plan.opening / 2 - 0.01, along - 0.01)
        palm = np.maximum(across - 0.0525, along - 0.02)
        for gaps_m, bottom in ((fingers, plan.position[2]), (palm, plan.position[2] + 0.05)):
            assert (heights[gaps_m < radii + 0.0039] < bottom - 0.006).all()


@pytest.mark.parametrize(
    "shape", [box(0.09, 0.1), box(height=0.005), box(height=0.0105), box(is_cropped=True)]
)
def test_a_wide_flat_low_or_cropped_object_gets_no_grasp(shape):
    assert not search(measured(shape))


def test_a_refused_map_gives_no_grasp():
    assert not search(BAR, refusal="the scene moves")


def test_a_doubtful_mask_or_an_unmeasured_side_lowers_the_score():
    one_side = replace(BAR, points=BAR.points[:, BAR.points[0] > CENTRE.real + 0.01])
    for shape in (replace(BAR, score=0.4), one_side):
        assert search(shape)[0].quality < 0.8 * search(BAR)[0].quality


@pytest.mark.parametrize(
    ("neighbour_x", "slide_m", "is_lost"),
    [(0.07, 0.005, False), (0.07, 0.035, True), (0.2, 0.035, False)],
)
def test_only_a_near_neighbour_that_slides_far_takes_a_grasps_clearance(
    neighbour_x, slide_m, is_lost
):
    neighbour = replace(BAR, id=BAR.id + 1, outline=BAR.outline + np.array([neighbour_x, 0]))
    mapped = replace(scene(), objects=(BAR, neighbour))
    assert loses_clearance(search(BAR)[0], mapped, {neighbour.id: slide_m}, GRIPPER) == is_lost
