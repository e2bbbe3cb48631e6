"""Turns pixels into rays and back, through tables that are made once for a calibration."""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.calibration import FISHEYE, Calibration

# A pixel counts as off the sensor if the tangent of its ray's angle to the axis exceeds this.
_MAX_TANGENT = 2.5
_MAX_ROUND_TRIP_PX = 0.1
_TABLE_CELLS = 400
_OFF_SENSOR = -1e4
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-3)


class Lens:
    """The model of a calibrated lens.

    `rays` is (H, W, 3), and has each pixel's ray with z = 1. `is_valid` marks the pixels at which
    the model can be inverted.
    """

    def __init__(self, calibration: Calibration) -> None:
        calibration.check()
        self.calibration, size = calibration, calibration.size
        self._matrix = np.reshape(calibration.matrix, (3, 3)).astype(float)
        self._distortion = np.array(
            calibration.distortion if any(calibration.distortion) else [0.0] * 4
        )
        self.focal_px = float(self._matrix[0, 0])

        pixels = np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32)
        places = self.undistort(pixels.reshape(-1, 1, 2)).reshape(pixels.shape)
        is_near = np.hypot(*places.T).T < _MAX_TANGENT
        places[~is_near] = 0
        self._low, high = places.min(axis=(0, 1)) - 0.02, places.max(axis=(0, 1)) + 0.02
        self._pitch = (high - self._low).max() / _TABLE_CELLS
        self._table = self._distortion_table()
        self.rays = np.dstack([places, np.ones(size.shape, np.float32)])
        errors = self.pixels(self.rays.transpose(2, 0, 1)) - pixels
        self.is_valid = is_near & (np.abs(errors).max(axis=2) < _MAX_ROUND_TRIP_PX)
        if self.is_valid.mean() < 0.5:
            raise EvsegError("its distortion folds the picture over: calibrate the camera again")

    def undistort(self, pixels: Array) -> Array:
        """Converts (N, 1, 2) pixels to the x and y of their rays."""
        if self.calibration.model == FISHEYE:
            return cv2.fisheye.undistortPoints(pixels, self._matrix, self._distortion)
        # OpenCV 4 takes the criteria under another name.
        undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        return undistort(pixels, self._matrix, self._distortion, R=None, P=None, criteria=_CRITERIA)

    def pixels(self, points: Array) -> Array:
        """Returns (A, B, 2) pixels for (3, A, B) float32 points in the camera's frame.

        A point that is out of view gets a pixel far off the sensor.
        """
        scale = 1 / (np.maximum(points[2], np.float32(1e-6)) * self._pitch)
        x, y = (points[axis] * scale - self._low[axis] / self._pitch for axis in range(2))
        return cv2.remap(self._table, x, y, cv2.INTER_LINEAR, borderValue=(_OFF_SENSOR,) * 2)

    def _distortion_table(self) -> Array:
        view = np.diag([1 / self._pitch, 1 / self._pitch, 1])
        view[:2, 2] = -self._low / self._pitch
        library = cv2.fisheye if self.calibration.model == FISHEYE else cv2
        cells = _TABLE_CELLS + 1, _TABLE_CELLS + 1
        return np.dstack(
            library.initUndistortRectifyMap(
                self._matrix, self._distortion, np.eye(3), view, cells, cv2.CV_32FC1
            )
        )
