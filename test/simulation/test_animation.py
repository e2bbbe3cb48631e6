import cv2
import numpy as np
import pytest

from evseg_ros.offline.simulation.radiance.animation import Animation, Layer, LayerMotion
from evseg_ros.offline.simulation.radiance.stills import pixel_grid
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import WINDOW_US

SIZE = Size(160, 120)


@pytest.mark.parametrize("seed", range(3))
def test_the_true_flow_carries_the_last_picture_and_masks_into_this_one(seed):
    rng = np.random.default_rng(seed)
    backdrop, pattern = (
        cv2.resize(rng.random((side // 10, side // 10, 3), np.float32), (side, side))
        for side in (400, 80)
    )
    disk = cv2.circle(np.zeros((80, 80), np.float32), (40, 40), 35, 1, -1)
    layers = [
        Layer(backdrop, np.zeros((400, 400), np.uint8), LayerMotion(rng, 70, 1, 0, bending=0.5)),
        Layer(pattern, np.ones((80, 80), np.uint8), LayerMotion(rng, 35, 20, 3, 2, 1), disk),
    ]
    animation = Animation(layers, LayerMotion(rng, 100, 30, 5, 2), np.arange(4.0), SIZE, 1e-4)
    (labels_before, _), (labels, flow) = (animation.truth(n * WINDOW_US) for n in (2, 3))
    before, now = (animation.light(n * WINDOW_US) for n in (2, 3))
    sources = pixel_grid(SIZE) + flow
    errors = np.abs(cv2.remap(before, sources, None, cv2.INTER_LINEAR) - now)
    for part in (labels == 0, labels == 1):
        assert np.median(errors[part]) < 0.1 * np.median(np.abs(before - now)[part])
    assert cv2.remap(labels_before, sources, None, cv2.INTER_NEAREST)[labels == 1].mean() > 0.97
