"""The simulated wrist camera's lens and mount."""

from functools import cache

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.lens import Lens
from evseg_ros.offline.simulation.scenes.renderer import RENDER_SIZE
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import DAVIS346

# This lens's distortion moves the picture's edge by 25 mm, at a distance of 0.62 m.
CALIBRATION = Calibration(DAVIS346, (307, 0, 169, 0, 307, 134, 0, 0, 1), (-0.21, 0.06, 0, 0, 0))

_RENDERED_HALF_HEIGHT = 0.51
RENDERED_FIELD = 2 * np.arctan(_RENDERED_HALF_HEIGHT)
CAMERA_ON_TOOL = np.array([[0, -1, 0, 0.06], [1, 0, 0, 0], [0, 0, 1, -0.12], [0, 0, 0, 1]])


@cache
def true_lens() -> Lens:
    return Lens(CALIBRATION)


def rendered_places() -> Array:
    """Returns (H, W, 2) coordinates: where each sensor pixel lies in a `RENDERED_FIELD` render."""
    focal_px = RENDER_SIZE.height / 2 / _RENDERED_HALF_HEIGHT
    places = true_lens().rays[..., :2] * focal_px + np.subtract(RENDER_SIZE, 1) / 2
    return np.asarray(places, np.float32)
