"""Tells whether an object stands still, from frames that were taken with the camera at rest.

Such frames differ only where something has moved, so this works where a scan shows too few edges.
"""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cells import square
from evseg_ros.mapping.keyframes import Exposure
from evseg_ros.mapping.motion import SceneMotion
from evseg_ros.mapping.pictures import gradients_of, to_grey

_SHORTEST_NS = 7 * 10**7
_BLUR_PX, _MARGIN_PX = 1.5, 8
# The background around an object halves its measured speed at worst, and belts run at 10 mm/s.
_STILL_M_S = 0.004
# An arm that settles after a stop shifts the picture by less than this.
_MOVED_PX = 1.0
# Blurring makes neighbouring pixels share their noise.
_VARIANCE_INFLATION = 4 * np.pi * _BLUR_PX**2
_SIGMAS = 2.5


def motion_at_rest(first: Exposure, last: Exposure, mask: Array, pixel_m: float) -> SceneMotion:
    """Takes one Lucas-Kanade step over the mask. `pixel_m` is a pixel's size at the object."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if last.stamp_ns - first.stamp_ns < _SHORTEST_NS or not width:
        return SceneMotion.UNKNOWN
    rows = slice(max(top - _MARGIN_PX, 0), top + height + _MARGIN_PX)
    columns = slice(max(left - _MARGIN_PX, 0), left + width + _MARGIN_PX)
    is_used = cv2.dilate(mask[rows, columns].view(np.uint8), square(2)) > 0
    before, after = (
        cv2.GaussianBlur(to_grey(exposure.image[rows, columns]), (0, 0), _BLUR_PX)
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
    # Without any edge, no shift could show.
    variance = max(variance, (1e-3 * mean.mean()) ** 2, 1e-3)
    shift_px = float(np.hypot(*solution[:2]))
    error_px = _SIGMAS * np.sqrt(variance * np.linalg.eigvalsh(inverse[:2, :2])[-1])
    if shift_px - error_px > _MOVED_PX:
        return SceneMotion.MOVING
    speed_m_s = (shift_px + error_px) * pixel_m / ((last.stamp_ns - first.stamp_ns) / 1e9)
    return SceneMotion.STILL if speed_m_s < _STILL_M_S else SceneMotion.UNKNOWN
