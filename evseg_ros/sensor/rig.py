"""Holds what is known of the camera's calibration and pose."""

from collections.abc import Iterable, Iterator

from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.sensor.poses import PoseHistory, Transform

Item = EventBatch | Frame | Calibration | Transform


class Rig:
    """The camera's latest calibration, and the recent TF history.

    One thread may update it while another reads it. `camera_topic` chooses this camera in a
    calibration file that holds several.
    """

    def __init__(self, camera_topic: str = "") -> None:
        self.camera_topic = camera_topic
        self.calibration: Calibration | None = None
        self.poses = PoseHistory()

    def sift(self, items: Iterable[Item]) -> Iterator[EventBatch | Frame]:
        """Stores the calibrations and transforms, and yields the events and frames."""
        for item in items:
            if isinstance(item, Calibration):
                self.calibration = item
            elif isinstance(item, Transform):
                self.poses.add(item)
            else:
                yield item
