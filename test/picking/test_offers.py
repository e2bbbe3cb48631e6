"""The length of an offer's way in, in maps that are made up."""

import numpy as np
import pytest

from evseg_ros.grasping.jaws import JawGraspPlanner
from evseg_ros.picking.offers import TUNING, ApproachLengths
from support.made_up_maps import GRIPPER, box, posts, scene


@pytest.mark.parametrize("count", [0, 1, 2, 200, 777])
@pytest.mark.parametrize("top", [0.04, 0.2, 0.249, 0.26])
def test_the_way_in_starts_above_the_object_and_all_but_the_highest_few_obstacles(count, top):
    plan = JawGraspPlanner(box(0.06, height=top), scene(), GRIPPER).best()
    heights = np.linspace(0.3, 0.1, count) ** 2 / 0.36
    unseen = posts(0.2, 0.4, is_measured=False)
    lengths = ApproachLengths(scene(unseen, *(posts(0.2, height) for height in heights)))
    highest = max(np.percentile([*heights, top], TUNING.highest_percentile), top)
    assert lengths.highest_with(top) == pytest.approx(highest, abs=1e-12)
    start = plan.position[2] + lengths.of(plan)
    assert start == pytest.approx(max(highest + TUNING.headroom_m, plan.position[2] + 0.1))
