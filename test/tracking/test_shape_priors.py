import cv2
import numpy as np

from evseg_ros.offline.evaluation.vos import jaccard
from evseg_ros.sensor.data import Size
from evseg_ros.tracking.shape_priors import ShapePriors

SIZE = Size(72, 52)


def oval(x):
    fine = np.zeros((208, 288), np.float32)
    cv2.ellipse(fine, ((4 * x, 100), (70, 30), 30), 1, -1)
    return cv2.resize(fine, SIZE, interpolation=cv2.INTER_AREA)


def followed(masks, flow_x):
    shapes = ShapePriors(SIZE)
    shapes.append()
    shapes.draw(0, masks[0])
    for mask in masks[1:]:
        shapes.update(mask[None], np.full((26, 36, 2), (-flow_x, 0), np.float32))
    return shapes.expected[0] > 0.5


def test_a_shape_holds_to_its_mask_when_the_flow_is_a_fifth_too_slow():
    expected = followed([oval(15 + 0.5 * step) for step in range(80)], flow_x=0.4)
    assert jaccard(oval(55) > 0.5, expected) > 0.85


def test_a_hidden_shape_moves_on_with_the_scene():
    masks = [oval(15 + 0.5 * step) * (step < 5) for step in range(60)]
    assert jaccard(oval(45) > 0.5, followed(masks, flow_x=0.5)) > 0.9


def test_a_shape_is_not_dragged_by_a_part_that_is_covered():
    masks = [oval(30) * (np.arange(72) > 20 + min(step, 10)) for step in range(20)]
    assert jaccard(oval(30) > 0.5, followed([m.astype(np.float32) for m in masks], 0)) > 0.85
