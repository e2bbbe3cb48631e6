import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from evseg_ros.sensor.poses import NoPoseError, PoseHistory, Transform, quaternion_of

MS = 10**6


def pose(angle, x=0.0, axis=(0, 0, 1)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[0, 3] = cv2.Rodrigues(angle * np.array(axis, float))[0], x
    return matrix


def history(*transforms):
    poses = PoseHistory()
    for transform in transforms:
        poses.add(transform)
    return poses


def arm(t_ms):
    return Transform.from_matrix("base", "arm", pose(3 + t_ms / 500, t_ms / 1000), t_ms * MS)


@given(st.permutations(range(0, 201, 20)), st.integers(0, 200))
def test_a_pose_across_branches_at_any_time_from_samples_in_any_order(times_ms, t_ms):
    mount, table = pose(1, 0.1, (1, 0, 0)), pose(2, 0.5, (0, 1, 0))
    poses = history(
        *map(arm, times_ms),
        Transform.from_matrix("/arm", "/camera", mount),
        Transform.from_matrix("base", "table", table),
        # This link lies above both frames, so it does not matter that its samples have stopped.
        Transform.from_matrix("map", "base", pose(1), 0),
    )
    expected = np.linalg.inv(table) @ pose(3 + t_ms / 500, t_ms / 1000) @ mount
    assert poses.pose("camera", "table", t_ms * MS) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("transforms", "cause", "is_early"),
    [
        ([arm(0), arm(90)], "has stopped", True),
        ([arm(110)], "starts after", False),
        ([arm(0), arm(400)], "gap while it moves", False),
        ([], "does not link", False),
        ([arm(100), Transform.from_matrix("arm", "base", pose(0))], "loop", False),
        ([Transform("base", "arm", (0, 0, 0), (0, 0, 0, 0))], "unit quaternion", False),
        ([Transform("base", "arm", (np.nan, 0, 0), (0, 0, 0, 1))], "not finite", False),
    ],
)
def test_nothing_is_guessed(transforms, cause, is_early):
    with pytest.raises(NoPoseError, match=cause) as caught:
        history(*transforms).pose("arm", "base", 100 * MS)
    assert caught.value.is_early == is_early


def test_a_clock_that_restarts_drops_the_old_samples_and_old_ones_expire():
    with pytest.raises(NoPoseError, match="has stopped"):
        history(arm(5000), arm(5020), arm(0)).pose("arm", "base", 5010 * MS)
    with pytest.raises(NoPoseError, match="starts after"):
        history(*map(arm, range(0, 11_000, 100))).pose("arm", "base", 100 * MS)


@given(st.tuples(*[st.integers(-3, 3)] * 4).filter(any))
def test_a_rotation_gives_its_quaternion_back(parts):
    turn = Rotation.from_quat(parts)
    found = quaternion_of(turn.as_matrix())
    assert abs(np.dot(found, turn.as_quat())) == pytest.approx(1)
    assert found[3] >= 0
