"""The workspace and a given bin, in a target frame that is turned and shifted against the map."""

import numpy as np
import pytest

from evseg_ros.mapping.given_bin import GivenBin
from evseg_ros.mapping.workspace import Workspace

# The map's x is the target frame's y, and the map's origin lies at x = 1 in the target frame.
TO_TARGET = np.array([[0, -1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])
WORKSPACE = Workspace(np.array([0.7, 0.0]), np.array([0.9, 0.4]), TO_TARGET)


def test_a_point_is_inside_only_beyond_the_margin():
    points = np.array([[0.2, 0.2, 0], [0.2, 0.105, 0], [0.2, 0.095, 0], [0.41, 0.2, 0]]).T
    assert WORKSPACE.contains(points).tolist() == [True, True, False, False]
    assert WORKSPACE.contains(points, 0.01).tolist() == [True, False, False, False]


def test_a_point_is_enclosed_only_in_the_rectangle_and_between_the_heights():
    box = WORKSPACE._replace(heights=(0.0, 0.1))
    assert box.encloses(np.array([0.2, 0.2, 0.05]))
    outside = (0.2, 0.09, 0.05), (0.2, 0.31, 0.05), (0.41, 0.2, 0.05), (0.2, 0.2, 0.11)
    assert not any(box.encloses(np.array(point)) for point in outside)


def test_a_bins_walls_surround_its_floor_at_the_height_of_its_rim():
    given_bin = GivenBin(WORKSPACE, 0.12)
    tops = given_bin.walls.tops
    assert not given_bin.is_over_floor(tops).any()
    assert tops.min(axis=1) == pytest.approx([-0.048, 0.052, 0.12])
    assert tops.max(axis=1) == pytest.approx([0.448, 0.348, 0.12])
