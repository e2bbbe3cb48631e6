"""What is known of the camera's lens and whereabouts."""

from collections.abc import Iterable, Iterator

from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.sensor.poses import PoseHistory, Transform

Item = EventBatch | Frame | Calibration | Transform


class Rig:
    """One thread may feed it while another reads it.

    `camera_topic` tells this camera from others in a calibration file that holds several.
    """

    def __init__(self, camera_topic: str = "") -> None:
        self.camera_topic = camera_topic
        self.calibration: Calibration | None = None
        self.poses = PoseHistory()

    def sift(self, items: Iterable[Item]) -> Iterator[EventBatch | Frame]:
        """Takes in calibration and transforms, and passes on the rest."""
        for item in items:
            if isinstance(item, Calibration):
                self.calibration = item
            elif isinstance(item, Transform):
                self.poses.add(item)
            else:
                yield item
