"""A camera's lens model, from a `CameraInfo` message or a calibration file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from evseg_ros.errors import EvsegError, cause_of
from evseg_ros.sensor.data import Size

FISHEYE = "equidistant"

# OpenCV's own model, under ROS's two names for it, takes any of these counts of coefficients.
_COUNTS = {"plumb_bob": (0, 4, 5, 8), "rational_polynomial": (8, 12, 14), FISHEYE: (4,), "": (0,)}
_MAX_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class Calibration:
    """`matrix` is the camera matrix, row by row. `model` is as ROS names it."""

    size: Size
    matrix: tuple[float, ...]
    distortion: tuple[float, ...] = ()
    model: str = "plumb_bob"

    @classmethod
    def from_camera_info(cls, info: Any) -> "Calibration":
        # ROS 1 has these names in capitals.
        k, d = (info.k, info.d) if hasattr(info, "k") else (info.K, info.D)
        size = Size(info.width, info.height)
        return cls(size, tuple(k.tolist()), tuple(d.tolist()), info.distortion_model)

    @property
    def is_placeholder(self) -> bool:
        """dv-ros2 makes one up if it has none: centred, with the width as its focal length."""
        if len(self.matrix) != 9 or any(self.distortion):
            return False
        (fx, _, cx, _, fy, cy, *_), (width, height) = self.matrix, self.size
        return fx == fy == width and max(abs(cx - width / 2), abs(cy - height / 2)) <= 0.5

    def check(self, sensor: Size | None = None) -> None:
        if not any(self.matrix):
            raise EvsegError("the camera matrix is all zeros: calibrate the camera")
        if len(self.matrix) != 9 or not np.isfinite([*self.matrix, *self.distortion]).all():
            raise EvsegError("the camera matrix needs 9 numbers, and all numbers must be finite")
        if sensor and sensor != self.size:
            raise EvsegError(f"the calibration is for {self.size}, but the sensor is {sensor}")
        fx, _, cx, _, fy, cy, *last_row = self.matrix
        is_centred = 0 < cx < self.size.width and 0 < cy < self.size.height
        if min(fx, fy) <= 1 or last_row != [0, 0, 1] or not is_centred:
            raise EvsegError(f"{list(self.matrix)} is not the matrix of a {self.size} camera")
        if self.model not in _COUNTS:
            known = ", ".join(filter(None, _COUNTS))
            raise EvsegError(f"the distortion model {self.model!r} is not one of {known}")
        if len(self.distortion) not in _COUNTS[self.model] and any(self.distortion):
            raise EvsegError(
                f"{len(self.distortion)} coefficients do not fit the model {self.model!r}"
            )


def read_calibration(path: Path) -> Calibration:
    """ROS's YAML, or dv-processing's JSON or XML."""
    path = path.expanduser()
    try:
        if not path.is_file():
            raise EvsegError("no such file")
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise EvsegError("too large for a calibration file")
        calibration = (
            _read_dv(path) if path.suffix.lower() in (".json", ".xml") else _read_ros(path)
        )
        calibration.check()
    except (OSError, YAMLError, EvsegError) as error:
        raise EvsegError(f"{path}: {error}") from error
    return calibration


def _read_ros(path: Path) -> Calibration:
    document = YAML(typ="safe", pure=True).load(path.read_bytes())
    try:
        return Calibration(
            Size(int(document["image_width"]), int(document["image_height"])),
            tuple(map(float, document["camera_matrix"]["data"])),
            tuple(map(float, document["distortion_coefficients"]["data"])),
            str(document.get("distortion_model", "plumb_bob")),
        )
    except KeyError as error:
        raise EvsegError(f"lacks {error}, which ROS's camera_calibration writes") from error
    except (TypeError, ValueError) as error:
        raise EvsegError(f"not as ROS's camera_calibration writes it ({error})") from error


def _read_dv(path: Path) -> Calibration:
    # It is large, and most users need it for nothing else.
    import dv_processing as dv

    try:
        cameras = dv.camera.CalibrationSet.LoadFromFile(str(path)).getCameraCalibrations()
    except Exception as error:  # Its parsers raise all sorts.
        raise EvsegError(f"not a dv-processing calibration ({cause_of(error)})") from error
    if len(cameras) != 1:
        raise EvsegError(f"holds {len(cameras)} cameras, and must hold one")
    (camera,) = cameras.values()
    (fx, fy), (cx, cy) = camera.focalLength, camera.principalPoint
    kind = camera.distortionModel
    return Calibration(
        Size(*camera.resolution),
        (fx, 0, cx, 0, fy, cy, 0, 0, 1),
        () if kind == dv.camera.DistortionModel.NONE else tuple(camera.distortion),
        FISHEYE if kind == dv.camera.DistortionModel.EQUIDISTANT else "plumb_bob",
    )
