"""Looks up the camera's lens and pose for a window, and says what is wrong with either."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from transforms3d.axangles import axangle2mat

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.grasping.gripper_mask import GripperMask
from evseg_ros.health import Health, Problem
from evseg_ros.mapping.lens import Lens
from evseg_ros.mapping.pictures import Pinhole
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.calibration_files import configured_lens
from evseg_ros.sensor.data import Size
from evseg_ros.sensor.mount import Mount
from evseg_ros.sensor.poses import NoPoseError
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import GraspSettings
from evseg_ros.windows.window import WINDOW_US, Window

_EARLIER_WINDOWS = 6
_NO_CALIBRATION = "no calibration: run evseg calibrate, publish CameraInfo, or set calibration_file"
_NO_CALIBRATION_WITHOUT_FRAMES = (
    "no calibration: set calibration_file, as libcaer_driver sends CameraInfo only with frames"
)
_PLACEHOLDER = (
    "no calibration: the CameraInfo is the driver's placeholder, with a focal length equal to the "
    "width; calibrate the lens, and set calibration_file"
)


class Poses(NamedTuple):
    """The camera's pose in the level frame, and that frame's pose in the target frame."""

    camera: Array
    to_target: Array


def _rotation_to(normal: list[float]) -> Array:
    """Returns the smallest rotation that takes z to this direction, as a 4x4 pose."""
    (x, y, z), rotation = normal, np.eye(4)
    rotation[:3, :3] = axangle2mat(
        (-y, x, 0) if x or y else (1, 0, 0), np.arctan2(np.hypot(x, y), z)
    )
    return rotation


class PosedCamera:
    """Gives each window its pinhole camera and its poses in the map's frame.

    The map's frame is `level_frame`, turned so that its z is the table's normal. `mount_problems`
    do not stop grasps, as a mount in the settings is used whatever TF says.
    """

    def __init__(self, settings: GraspSettings, rig: Rig) -> None:
        self._settings, self._rig = settings, rig
        self._from_file = configured_lens(settings, rig.camera_topic)
        self._mount, self._table = Mount.of(settings), _rotation_to(settings.support_normal)
        self.mount_problems: list[Problem] = []
        self._gripper = GripperMask(settings.gripper_mask)
        self.level_frame = settings.support_frame or settings.target_frame
        is_level = settings.support_normal == [0, 0, 1]
        self.maps_in_target_frame = is_level and self.level_frame == settings.target_frame
        self._checked: tuple[Calibration, Size] | None = None
        self._pinhole: Pinhole | None = None
        self._lens_problem = _NO_CALIBRATION
        self._looked_up: tuple[Window, Poses] | None = None

    def awaits_pose(self, window: Window) -> bool:
        """Says whether the TF for this window is still to come."""
        try:
            if self._from_file or self._rig.calibration:
                self.poses(window)
        except NoPoseError as error:
            return error.is_early
        return False

    def check(self, window: Window) -> Health:
        health = Health([], {})
        for part, look_up in (("calibration", self.pinhole), ("tf", self.poses)):
            try:
                look_up(window)
                health.values[part] = "ok"
            except EvsegError as error:
                health.values[part] = str(error)
                health.problems.append(Problem(part, str(error)))
        if self._mount:
            with suppress(NoPoseError):
                text = self._mount.disagreement(self._rig.poses, window.frame_id, window.host_ns)
                self.mount_problems = [Problem("mount", text)] if text else []
        return health

    def poses(self, window: Window) -> Poses:
        """Returns the poses at the window's end."""
        if not (self._looked_up and self._looked_up[0] is window):
            level, now_ns = self.level_frame, window.host_ns
            to_target = self._rig.poses.pose(level, self._settings.target_frame, now_ns)
            self._looked_up = window, Poses(self._pose(window, now_ns), to_target @ self._table)
        return self._looked_up[1]

    def earlier_poses(self, window: Window) -> Iterator[tuple[int, Array]]:
        """Yields the stamps and camera poses of the few windows before, as far as TF has them."""
        for count in range(_EARLIER_WINDOWS, 0, -1):
            stamp_ns = window.host_ns - 1000 * count * WINDOW_US
            with suppress(NoPoseError):
                yield stamp_ns, self._pose(window, stamp_ns)

    def pinhole(self, window: Window) -> Pinhole:
        """Returns the same object for as long as the calibration stays the same."""
        calibration = self._from_file or self._rig.calibration
        if calibration and (calibration, window.size) != self._checked:
            self._checked, self._pinhole = (calibration, window.size), None
            if calibration.is_placeholder and not self._from_file:
                self._lens_problem = _PLACEHOLDER
            else:
                self._pinhole = self._build(calibration, window.size)
        if not calibration and window.frame is None:
            raise EvsegError(_NO_CALIBRATION_WITHOUT_FRAMES)
        if self._pinhole is None:
            raise EvsegError(self._lens_problem)
        return self._pinhole

    def _pose(self, window: Window, stamp_ns: int) -> Array:
        frame = self._mount.frame if self._mount else window.frame_id
        pose = self._table.T @ self._rig.poses.pose(frame, self.level_frame, stamp_ns)
        return pose @ self._mount.pose if self._mount else pose

    def _build(self, calibration: Calibration, size: Size) -> Pinhole | None:
        try:
            calibration = calibration.for_sensor(size)
            calibration.check(size)
            lens = Lens(calibration)
        except EvsegError as error:
            self._lens_problem = f"bad calibration: {error}"
            return None
        return Pinhole(lens, ~lens.is_valid | self._gripper.pixels(size))
