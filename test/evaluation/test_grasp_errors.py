"""The grasp errors that `evseg evaluate` and the picking benchmark share."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from evseg_ros.grasping.grasp import Grasp
from evseg_ros.offline.evaluation.grasp_errors import GraspTarget, grasp_error
from evseg_ros.offline.evaluation.true_grasps import TrueGrasp
from evseg_ros.offline.simulation.scenes.footprints import polygon_around, true_footprint

# The width is measured on every third point of a 0.5 mm grid.
SAMPLING_M = 0.0015
BAR = [(-0.05, -0.015), (0.05, -0.015), (0.05, 0.015), (-0.05, 0.015)]
DISC = [(0.03 * np.cos(angle), 0.03 * np.sin(angle)) for angle in np.arange(0, 2 * np.pi, 0.1)]


def grasp_at(degrees, width, position=(0, 0, 0.01)):
    """The fingers close along y, turned by `degrees`."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xz", (180, degrees), degrees=True).as_matrix()
    pose[:3, 3] = position
    return Grasp(
        1, "base", pose, 0.02, 0.01, width, 0.1, np.eye(6), 1, "", 0, "", np.zeros(0), None
    )


def target_of(footprint):
    pose = {"position": (0, 0, 0.01), "orientation": (1, 0, 0, 0)}
    return TrueGrasp(frame="base", **pose, width=0.03, top=0.025, footprint=footprint).target


@pytest.mark.parametrize(
    ("degrees", "width", "yaw"), [(0, 0.03, 0), (183, 0.031, 3), (90, 0.1, 0), (-88, 0.101, 2)]
)
def test_either_axis_is_right_and_the_width_is_taken_along_it(degrees, width, yaw):
    error = grasp_error(grasp_at(degrees, width), target_of(BAR))
    assert error.yaw_degrees == pytest.approx(yaw, abs=1e-6)
    assert abs(error.width_m) < SAMPLING_M


def test_a_diagonal_grasp_is_still_wrong():
    assert grasp_error(grasp_at(45, 0.03), target_of(BAR)).yaw_degrees == pytest.approx(45)


def test_a_round_object_has_no_yaw_error():
    error = grasp_error(grasp_at(37, 0.06), target_of(DISC))
    assert math.isnan(error.yaw_degrees)
    assert abs(error.width_m) < SAMPLING_M


def test_without_a_footprint_only_the_true_grasp_is_right():
    error = grasp_error(grasp_at(90, 0.1, (0.003, 0.004, 0)), target_of(None))
    assert error == pytest.approx((0.005, -0.005, 0.07, 90))


def test_a_stored_footprint_gives_the_errors_of_the_mesh():
    corners = np.array([(*corner, 0.02) for corner in BAR])
    bar = corners[[(0, 1, 2), (0, 2, 3)], :]
    # A second bar makes a T, which is concave.
    true = true_footprint(np.vstack([bar, bar[..., [1, 0, 2]] + (0.04, 0, 0)]))
    stored = target_of(polygon_around(true.points).tolist())
    exact = GraspTarget(*stored[:-1], true.points)
    for degrees in (0, 20, 90):
        grasp = grasp_at(degrees, 0.03)
        assert grasp_error(grasp, stored) == pytest.approx(grasp_error(grasp, exact), abs=0.001)
