"""A camera's lens model."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import Size

FISHEYE = "equidistant"
# Some files do not say what size of picture they are for.
UNKNOWN_SIZE = Size(0, 0)

# OpenCV's own model, under ROS's two names for it, takes any of these counts of coefficients.
_COUNTS = {
    "plumb_bob": (0, 4, 5, 8, 12, 14),
    "rational_polynomial": (8, 12, 14),
    FISHEYE: (4,),
    "": (0,),
}
# Kalibr has its own names, which also find their way into `CameraInfo`.
_SYNONYMS = {"radtan": "plumb_bob", "equi": FISHEYE, "fisheye": FISHEYE, "none": ""}
_COMMON_SENSORS = Size(128, 128), Size(240, 180), Size(346, 260), Size(640, 480), Size(1280, 720)


@dataclass(frozen=True)
class Calibration:
    """`matrix` is the camera matrix, row by row. `model` is as ROS names it."""

    size: Size
    matrix: tuple[float, ...]
    distortion: tuple[float, ...] = ()
    model: str = "plumb_bob"

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", _SYNONYMS.get(self.model.lower(), self.model))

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

    def for_sensor(self, sensor: Size) -> "Calibration":
        """Fills in an unknown size, unless the principal point suggests another sensor."""
        if self.size != UNKNOWN_SIZE:
            return self
        centre = 2 * self.matrix[2], 2 * self.matrix[5]
        likely = min((sensor, *_COMMON_SENSORS), key=lambda size: math.dist(size, centre))
        return replace(self, size=likely)

    def check(self, sensor: Size | None = None) -> None:
        if not any(self.matrix):
            raise EvsegError("the camera matrix is all zeros: calibrate the camera")
        if len(self.matrix) != 9 or not np.isfinite([*self.matrix, *self.distortion]).all():
            raise EvsegError("the camera matrix needs 9 numbers, and all numbers must be finite")
        if sensor and sensor != self.size:
            raise EvsegError(f"the calibration is for {self.size}, but the sensor is {sensor}")
        fx, _, cx, _, fy, cy, *last_row = self.matrix
        width, height = (math.inf, math.inf) if self.size == UNKNOWN_SIZE else self.size
        is_centred = 0 < cx < width and 0 < cy < height
        if min(fx, fy) <= 1 or last_row != [0, 0, 1] or not is_centred:
            kind = "camera" if self.size == UNKNOWN_SIZE else f"{self.size} camera"
            raise EvsegError(f"{list(self.matrix)} is not the matrix of a {kind}")
        if self.model not in _COUNTS:
            known = ", ".join(filter(None, _COUNTS))
            raise EvsegError(f"the distortion model {self.model!r} is not one of {known}")
        if len(self.distortion) not in _COUNTS[self.model] and any(self.distortion):
            raise EvsegError(
                f"{len(self.distortion)} coefficients do not fit the model {self.model!r}"
            )
