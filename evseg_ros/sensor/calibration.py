"""Defines a camera's intrinsic calibration, and checks that it is plausible."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import Size

FISHEYE = "equidistant"
# Some calibration files do not state the size of the picture.
UNKNOWN_SIZE = Size(0, 0)

# These are the numbers of distortion coefficients that each model accepts. ROS has two names for
# OpenCV's standard model.
_COEFFICIENT_COUNTS = {
    "plumb_bob": (0, 4, 5, 8, 12, 14),
    "rational_polynomial": (8, 12, 14),
    FISHEYE: (4,),
    "": (0,),
}
# Kalibr has its own names for the models, and they also turn up in `CameraInfo` messages.
_SYNONYMS = {"radtan": "plumb_bob", "equi": FISHEYE, "fisheye": FISHEYE, "none": ""}
_COMMON_SENSORS = Size(128, 128), Size(240, 180), Size(346, 260), Size(640, 480), Size(1280, 720)


@dataclass(frozen=True)
class Calibration:
    """A camera's intrinsic calibration.

    `matrix` is the 3x3 camera matrix, row by row. `model` is the ROS name of the distortion model.
    """

    size: Size
    matrix: tuple[float, ...]
    distortion: tuple[float, ...] = ()
    model: str = "plumb_bob"

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", _SYNONYMS.get(self.model.lower(), self.model))

    @classmethod
    def from_camera_info(cls, info: Any) -> "Calibration":
        # ROS 1 spells these fields in capitals.
        k, d = (info.k, info.d) if hasattr(info, "k") else (info.K, info.D)
        size = Size(info.width, info.height)
        return cls(size, tuple(k.tolist()), tuple(d.tolist()), info.distortion_model)

    @property
    def is_placeholder(self) -> bool:
        """Says whether this is the calibration that dv-ros2 makes up when it has none.

        That calibration is centred, has no distortion, and has the width as its focal length.
        """
        if len(self.matrix) != 9 or any(self.distortion):
            return False
        (fx, _, cx, _, fy, cy, *_), (width, height) = self.matrix, self.size
        return fx == fy == width and max(abs(cx - width / 2), abs(cy - height / 2)) <= 0.5

    def for_sensor(self, sensor: Size) -> "Calibration":
        """Returns the calibration with an unknown size filled in.

        The size is that of `sensor`, unless the principal point suggests another common sensor.
        """
        if self.size != UNKNOWN_SIZE:
            return self
        centre = 2 * self.matrix[2], 2 * self.matrix[5]
        likely = min((sensor, *_COMMON_SENSORS), key=lambda size: math.dist(size, centre))
        return replace(self, size=likely)

    def check(self, sensor: Size | None = None) -> None:
        """Raises `EvsegError` if the calibration is implausible, or is not for this sensor size."""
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
        if self.model not in _COEFFICIENT_COUNTS:
            known = ", ".join(filter(None, _COEFFICIENT_COUNTS))
            raise EvsegError(f"the distortion model {self.model!r} is not one of {known}")
        if len(self.distortion) not in _COEFFICIENT_COUNTS[self.model] and any(self.distortion):
            raise EvsegError(
                f"{len(self.distortion)} coefficients do not fit the model {self.model!r}"
            )
