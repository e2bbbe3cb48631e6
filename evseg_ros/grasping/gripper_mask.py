"""Reads the mask of the pixels in which the camera sees its own gripper."""

from pathlib import Path

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.files import read_labels
from evseg_ros.sensor.data import Size


class GripperMask:
    """The gripper's pixels, as `marked`. That is None if the `path` is empty."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.marked = read_labels(Path(path).expanduser()) > 0 if path else None
        if self.marked is not None and self.marked.all():
            raise EvsegError(f"{path}: marks every pixel; leave the scene black")

    def __bool__(self) -> bool:
        return self.marked is not None

    def pixels(self, size: Size) -> Array:
        if self.marked is None:
            return np.zeros(size.shape, bool)
        if self.marked.shape != size.shape:
            given = Size(*self.marked.shape[::-1])
            raise EvsegError(f"{self._path}: the mask is {given}, but the sensor is {size}")
        return self.marked
