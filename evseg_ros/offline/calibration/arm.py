"""Models the arm's motion through a whole recording as a smooth function of time."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import binary_erosion
from scipy.signal import savgol_filter
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.sensor.poses import NoPoseError, PoseHistory

MAX_OFFSET_S = 2.0

_STEP_S = 0.005
# TF is smoothed over this many steps. Its noise is otherwise least halfway between two samples,
# which would pull the fitted clock offset there.
_SMOOTHED_STEPS = 21


def pose_of(rotation: Rotation, position: Array) -> Array:
    """Builds (..., 4, 4) poses from rotations and (..., 3) positions."""
    pose = np.zeros((*np.shape(position)[:-1], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation.as_matrix(), position, 1
    return pose


def turn_of(poses: Array) -> Rotation:
    return Rotation.from_matrix(poses[..., :3, :3])


class ArmPath:
    """The pose of `frame` in `in_frame`. Times are seconds after `start_ns`, up to `span_s`."""

    def __init__(
        self, history: PoseHistory, frame: str, in_frame: str, start_ns: int, span_s: float
    ) -> None:
        times_s = np.arange(-MAX_OFFSET_S, span_s + MAX_OFFSET_S, _STEP_S)
        poses = np.full((len(times_s), 4, 4), np.nan)
        errors = []
        for index, time_s in enumerate(times_s):
            try:
                poses[index] = history.pose(frame, in_frame, start_ns + round(1e9 * time_s))
            except NoPoseError as error:
                errors.append(str(error))
        is_known = np.isfinite(poses[:, 0, 0])
        self._is_known = binary_erosion(is_known, np.ones(_SMOOTHED_STEPS))
        # This is the commonest reason for the times at which TF gives no pose.
        self.problem = max(set(errors), key=errors.count, default="")
        if not self._is_known.any():
            raise NoPoseError(self.problem)
        quaternions = turn_of(poses[is_known]).as_quat()
        # A quaternion and its negative are the same rotation, but cannot be interpolated.
        quaternions[1:] *= np.cumprod(
            np.where((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0, -1, 1)
        )[:, None]
        columns = np.hstack([quaternions, poses[is_known, :3, 3]]).T
        filled = [np.interp(times_s, times_s[is_known], column) for column in columns]
        self._times_s = times_s
        self._spline = CubicSpline(times_s, savgol_filter(filled, _SMOOTHED_STEPS, 3).T)

    def __call__(self, times_s: Array) -> Array:
        """Returns (T, 4, 4) poses. They are valid only at the times for which `knows` is true."""
        values = self._spline(times_s.clip(self._times_s[0], self._times_s[-1]))
        return pose_of(Rotation.from_quat(values[:, :4]), values[:, 4:])

    def knows(self, times_s: Array) -> Array:
        return np.asarray(np.interp(times_s, self._times_s, self._is_known) == 1)
