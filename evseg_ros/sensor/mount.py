"""Reads the camera's mount from the settings, and compares it with the mount that TF gives."""

from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.poses import PoseHistory, matrix_of
from evseg_ros.settings import GraspSettings


@dataclass(frozen=True)
class Mount:
    """The hand-eye transform and its tolerances. `pose` is the camera's 4x4 pose in `frame`."""

    frame: str
    pose: Array
    tolerance_m: float
    tolerance_degrees: float

    @classmethod
    def of(cls, settings: GraspSettings) -> "Mount | None":
        if not settings.mount_frame:
            return None
        pose = matrix_of(settings.mount_position, settings.mount_orientation)
        frame = settings.mount_frame.removeprefix("/")
        return cls(frame, pose, settings.mount_tolerance, settings.mount_angle_tolerance)

    def is_in_tf(self, history: PoseHistory, camera_frame: str) -> bool:
        """Says whether publishing the mount would give the camera a second parent, or a TF loop."""
        return bool(history.newest(camera_frame)) or history.is_below(self.frame, camera_frame)

    def disagreement(self, history: PoseHistory, camera_frame: str, stamp_ns: int) -> str:
        """Describes how TF disagrees with this mount. It may raise `NoPoseError`.

        The result is an empty string if TF agrees within the tolerances, or has no such link.
        """
        if not self.is_in_tf(history, camera_frame):
            return ""
        remedy = "grasps use the settings' mount, so correct TF, or calibrate again"
        if not history.links(camera_frame, self.frame):
            return f"TF gives {camera_frame} a parent that is not linked to {self.frame}: {remedy}"
        change = np.linalg.inv(self.pose) @ history.pose(camera_frame, self.frame, stamp_ns)
        shift_m = np.linalg.norm(change[:3, 3])
        degrees = np.degrees(np.arccos(np.clip((np.trace(change[:3, :3]) - 1) / 2, -1, 1)))
        # A tolerance of zero must still allow for rounding.
        if shift_m <= self.tolerance_m + 1e-5 and degrees <= self.tolerance_degrees + 1e-3:
            return ""
        return (
            f"TF and the settings disagree on the mount of {camera_frame} on {self.frame}, by "
            f"{1000 * shift_m:.1f} mm and {degrees:.2f} degrees: {remedy}"
        )
