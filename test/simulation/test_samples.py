import numpy as np
import pytest

from support.optional import require

require("scipy")
require("trimesh")

from evseg_ros.offline.simulation.datasets.cutouts import paste_cutouts
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.radiance.optics import project
from evseg_ros.sensor.data import DAVIS346, Size


def white_square(top, left, side=60):
    instances = np.zeros((360, 480), np.uint8)
    instances[top : top + side, left : left + side] = 1
    return Picture(np.dstack([255 * instances] * 3), instances)


@pytest.mark.parametrize("size", [DAVIS346, Size(220, 195)])
def test_labels_follow_the_picture_through_the_lens(size):
    ious = []
    for seed in range(20):
        rgb, instances, _ = project(white_square(90, 330), size, np.random.default_rng(seed))
        assert instances.shape == rgb.shape[:2] == size.shape
        light, labelled = rgb.mean(axis=2), instances > 0
        bright = light > 0.3 * light.max()
        ious.append((bright & labelled).sum() / (bright | labelled).sum())
    assert np.median(ious) > 0.9


def test_a_cutout_is_labelled_where_it_is_pasted_under_a_new_number():
    scene = white_square(0, 0, side=20)
    for seed in range(5):
        pasted = paste_cutouts(scene, white_square(100, 100), np.random.default_rng(seed))
        assert set(np.unique(pasted.instances)) == {0, 1, 2}
        assert pasted.rgb[pasted.instances == 2].mean() > 130
        assert pasted.rgb[pasted.instances == 0].mean() < 1
    assert scene.instances.max() == 1


def test_an_object_that_the_photos_edge_cuts_off_is_not_pasted():
    scene = white_square(0, 0, side=20)
    pasted = paste_cutouts(scene, white_square(0, 100), np.random.default_rng(0))
    np.testing.assert_array_equal(pasted.rgb, scene.rgb)
