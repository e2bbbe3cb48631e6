import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from evseg_ros.grasping.pixels import outlines


def outline(mask, origin=(0, 0)):
    """Measures the mask together with a larger one, which must not disturb it."""
    return outlines([(np.ones((150, 120), bool), (0, 0)), (mask, origin)])[1]


def is_inside(mask, point):
    return mask[round(point[1]), round(point[0])] and mask[int(point[1]), int(point[0])]


@pytest.mark.parametrize("degrees", range(-90, 90, 15))
@pytest.mark.parametrize(("width", "length"), [(20, 90), (40, 55)])
def test_a_bar_is_gripped_across_its_middle(degrees, width, length):
    y, x = np.mgrid[:120, :140] - np.array([60, 70])[:, None, None]
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    mask = (abs(x * cosine + y * sine) < width / 2) & (abs(y * cosine - x * sine) < length / 2)
    found = outline(mask, origin=(100, 10))
    assert found.area == mask.sum()
    assert found.grasp.point == found.centroid == pytest.approx((170, 70))
    assert abs(np.sin(found.grasp.angle - np.radians(degrees))) < np.sin(np.radians(4))
    assert found.grasp.width == pytest.approx(width, abs=1.5)


def test_a_ring_is_gripped_by_its_wall():
    mask = cv2.circle(np.zeros((100, 100), np.uint8), (50, 50), 35, 1, 10) > 0
    found = outline(mask)
    assert not is_inside(mask, found.centroid)
    assert is_inside(mask, found.grasp.point)
    outwards = np.arctan2(found.grasp.point[1] - 50, found.grasp.point[0] - 50)
    assert abs(np.sin(found.grasp.angle - outwards)) < 0.2
    assert found.grasp.width == pytest.approx(11, abs=2)


def test_an_l_is_gripped_across_one_arm():
    mask = np.zeros((100, 100), bool)
    mask[:, :14] = mask[-14:, :] = True
    found = outline(mask)
    assert not is_inside(mask, found.centroid)
    assert is_inside(mask, found.grasp.point)
    assert found.grasp.width == pytest.approx(14, abs=1)
    assert found.box == (0, 0, 100, 100)


@given(arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))).filter(np.any))
def test_the_grasp_is_inside_any_mask(mask):
    grasp = outline(mask).grasp
    assert is_inside(mask, grasp.point)
    assert 0 < grasp.width < 20
    assert -np.pi / 2 <= grasp.angle < np.pi / 2
