import cv2
import numpy as np
import pytest

from evseg_ros.grasping import reasons
from evseg_ros.pipeline import Result
from support.blocks import Block, World, arc


@pytest.mark.parametrize("is_near", [True, False])
def test_a_mask_that_the_map_lacks_withdraws_a_grasp_only_if_it_is_in_the_way(is_near):
    def found_late(result):
        if result.stamp_us != 50 * 25_000:
            return result
        masks = result.masks.copy()
        if is_near:
            masks[(cv2.dilate(masks, np.ones((25, 25), np.uint8)) > 0) & (masks == 0)] = 9
        else:
            masks[10:40, 10:40] = 9
        return Result.of_masks(result.window, masks, score=0.9)

    *_, before, during, after = World(lambda _: {1: Block(0.1, 0.05)}, arc).locate(
        51, change=found_late
    )
    assert before.best_grasp
    for result in (during, after):
        assert bool(result.best_grasp) != is_near
        assert result.reasons[1] == (reasons.NEW_MASK if is_near else "")
