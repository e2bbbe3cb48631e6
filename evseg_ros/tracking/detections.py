"""What one keyframe tells the track table."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.tracking.pyramids import GRID
from evseg_ros.tracking.templates import MaskTemplate

NOWHERE = np.zeros(GRID.shape, bool)
NOWHERE.flags.writeable = False


class Detections(NamedTuple):
    """What a keyframe showed, brought forward to the present. All maps are on the grid.

    `is_seen` marks the cells that it had in view, and `is_new` those that the keyframe before had
    not. `is_changed` marks those in which the frame had changed since then, and `has_new_events`
    those in which events had begun. `is_large` says that the large model found them, and then
    `is_outdated` marks the cells that have changed since its keyframe.
    """

    templates: list[MaskTemplate]
    scores: list[float]
    class_names: list[str]
    quality: float
    sharpness: float
    is_seen: Array
    is_new: Array = NOWHERE
    is_changed: Array = NOWHERE
    has_new_events: Array = NOWHERE
    is_large: bool = False
    is_outdated: Array = NOWHERE
