"""What one keyframe tells the track table."""

from typing import NamedTuple

from evseg_ros.arrays import Array
from evseg_ros.tracking.templates import MaskTemplate


class Detections(NamedTuple):
    """What a keyframe showed, brought forward to the present. All maps are on the grid.

    `is_seen` marks the cells that it had in view, and `is_new` those that the keyframe before had
    not. `is_changed` marks those in which the frame had changed since then, and `has_new_events`
    those in which events had begun.
    """

    templates: list[MaskTemplate]
    scores: list[float]
    class_names: list[str]
    quality: float
    sharpness: float
    is_seen: Array
    is_new: Array
    is_changed: Array
    has_new_events: Array
