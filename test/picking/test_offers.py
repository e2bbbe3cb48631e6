"""The length of an offer's way in, in maps that are made up."""

import pytest

from evseg_ros.grasping.jaws import JawGraspPlanner
from evseg_ros.picking.offers import TUNING, approach_length, clear_height
from support.made_up_maps import GRIPPER, box, posts, scene


@pytest.mark.parametrize(
    ("top", "heights", "highest"),
    [(0.15, [], 0.15), (0.04, [0.2] * 400 + [0.3], 0.2), (0.25, [0.2] * 400, 0.25)],
)
def test_the_way_in_starts_above_the_object_and_all_but_the_highest_few_obstacles(
    top, heights, highest
):
    plan = JawGraspPlanner(box(0.06, height=top), scene(), GRIPPER).best()
    unseen = posts(0.2, 0.4, is_measured=False)
    clear_m = clear_height(scene(unseen, *(posts(0.2, height) for height in heights)))
    start = plan.position[2] + approach_length(plan, clear_m)
    assert start == pytest.approx(max(highest + TUNING.headroom_m, plan.position[2] + 0.1))
