"""Looks up the camera's lens and pose for a window, and says what is wrong with either."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.grasping.gripper_mask import GripperMask
from evseg_ros.health import Health, Problem
from evseg_ros.mapping.lens import Lens
from evseg_ros.mapping.pictures import Pinhole
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.calibration_files import read_calibration
from evseg_ros.sensor.data import Size
from evseg_ros.sensor.poses import NoPoseError
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import GraspSettings
from evseg_ros.windows.window import WINDOW_US, Window

_EARLIER_WINDOWS = 6
_NO_CALIBRATION = "no calibration: publish CameraInfo, or set calibration_file"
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


class PosedCamera:
    """`level_frame` is the frame whose z points up, in which the map is kept."""

    def __init__(self, settings: GraspSettings, rig: Rig) -> None:
        self._settings, self._rig = settings, rig
        path = settings.calibration_file
        self._from_file = read_calibration(Path(path), rig.camera_topic) if path else None
        self._gripper = GripperMask(settings.gripper_mask)
        self.level_frame = settings.support_frame or settings.target_frame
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
        return health

    def poses(self, window: Window) -> Poses:
        """Returns the poses at the window's end."""
        if not (self._looked_up and self._looked_up[0] is window):
            history, level, now_ns = self._rig.poses, self.level_frame, window.host_ns
            to_target = history.pose(level, self._settings.target_frame, now_ns)
            self._looked_up = window, Poses(history.pose(window.frame_id, level, now_ns), to_target)
        return self._looked_up[1]

    def earlier_poses(self, window: Window) -> Iterator[tuple[int, Array]]:
        """Yields the stamps and camera poses of the few windows before, as far as TF has them."""
        for count in range(_EARLIER_WINDOWS, 0, -1):
            stamp_ns = window.host_ns - 1000 * count * WINDOW_US
            with suppress(NoPoseError):
                yield stamp_ns, self._rig.poses.pose(window.frame_id, self.level_frame, stamp_ns)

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

    def _build(self, calibration: Calibration, size: Size) -> Pinhole | None:
        try:
            calibration = calibration.for_sensor(size)
            calibration.check(size)
            lens = Lens(calibration)
        except EvsegError as error:
            self._lens_problem = f"bad calibration: {error}"
            return None
        return Pinhole(lens, ~lens.is_valid | self._gripper.pixels(size))
