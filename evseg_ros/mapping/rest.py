"""Tells whether an object stands still, from frames that were taken with the camera at rest.

Such frames differ only where something has moved, so this works where a scan shows too few edges.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cells import square
from evseg_ros.mapping.keyframes import Exposure
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.pictures import gradients_of, to_grey


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # Two frames that are closer in time than this decide nothing.
    min_interval_ns: int = 7 * 10**7
    # The frames are cropped to the mask with this margin, and then blurred.
    margin_px: int = 8
    blur_px: float = 1.5
    # An object is still if it is surely slower than this. Belts run at 10 mm/s or more, and the
    # background around an object halves its measured speed at worst.
    still_speed_m_s: float = 0.004
    # An object has moved if it has surely shifted further than this. An arm that settles after a
    # stop shifts the picture by less.
    moved_px: float = 1.0
    # Both tests allow for this many standard deviations of the shift.
    sigmas: float = 2.5


TUNING = Tuning()
# Blurring makes neighbouring pixels share their noise.
_VARIANCE_INFLATION = 4 * np.pi * TUNING.blur_px**2


def motion_at_rest(first: Exposure, last: Exposure, mask: Array, pixel_m: float) -> SceneMotion:
    """Takes one Lucas-Kanade step over the mask. `pixel_m` is a pixel's size at the object."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if last.stamp_ns - first.stamp_ns < TUNING.min_interval_ns or not width:
        return SceneMotion.UNKNOWN
    rows = slice(max(top - TUNING.margin_px, 0), top + height + TUNING.margin_px)
    columns = slice(max(left - TUNING.margin_px, 0), left + width + TUNING.margin_px)
    is_used = cv2.dilate(mask[rows, columns].view(np.uint8), square(2)) > 0
    before, after = (
        cv2.GaussianBlur(to_grey(exposure.image[rows, columns]), (0, 0), TUNING.blur_px)
        for exposure in (first, last)
    )
    mean = (before + after) / 2
    slopes = gradients_of(mean)
    # The third column takes up a change of the exposure or of the light.
    design = np.array([part[is_used] for part in (*slopes, mean)], float)
    differences = (before - after)[is_used]
    inverse = np.linalg.inv(design @ design.T + 1e-6 * np.eye(3))
    solution = inverse @ design @ differences
    variance = np.mean((differences - solution @ design) ** 2) * _VARIANCE_INFLATION
    # Without any edge no shift could show, so a perfect fit must not count as certain.
    variance = max(variance, (1e-3 * mean.mean()) ** 2, 1e-3)
    shift_px = float(np.hypot(*solution[:2]))
    error_px = TUNING.sigmas * np.sqrt(variance * np.linalg.eigvalsh(inverse[:2, :2])[-1])
    if shift_px - error_px > TUNING.moved_px:
        return SceneMotion.MOVING
    speed_m_s = (shift_px + error_px) * pixel_m / ((last.stamp_ns - first.stamp_ns) / 1e9)
    return SceneMotion.STILL if speed_m_s < TUNING.still_speed_m_s else SceneMotion.UNKNOWN
