"""The `synchronizer` node: a source's windows, stamped in ROS time."""

from dataclasses import asdict

import numpy as np
from rclpy.node import Node
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from evseg_ros.nodes.backlog import Backlog, StampedWindow
from evseg_ros.nodes.health import Health, publish_health
from evseg_ros.nodes.messages import Output, image_message
from evseg_ros.nodes.rig import RigTopics
from evseg_ros.nodes.sources import DriverSource, ReplaySource
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import SynchronizerSettings
from evseg_ros.windows.window import Window


class SynchronizerNode:
    def __init__(
        self, node: Node, settings: SynchronizerSettings, backlog: Backlog, rig: Rig
    ) -> None:
        self._settings, self._backlog = settings, backlog
        self._event_frame = Output(node, Image, "event_frame")
        self._voxel_grid = Output(node, Image, "voxel_grid")
        self._source = (
            ReplaySource(node, settings, self._deliver, rig)
            if settings.source
            else DriverSource(node, settings, self._deliver)
        )
        self._rig_topics = RigTopics(node, settings, rig)
        publish_health(node, self._health)

    def _deliver(self, window: Window, stamp_ns: int) -> None:
        header = Header(stamp=Time(nanoseconds=max(0, stamp_ns)).to_msg(), frame_id=window.frame_id)
        self._backlog.put(StampedWindow(window, header))
        bins = self._settings.voxel_bins
        self._event_frame.publish_if_subscribed(
            lambda: image_message(header, np.dstack(list(window.event_frame)), "32FC2")
        )
        self._voxel_grid.publish_if_subscribed(
            lambda: image_message(header, np.dstack(list(window.voxel_grid(bins))), f"32FC{bins}")
        )

    def _health(self) -> Health:
        problems = self._source.problem, *self._rig_topics.problems.values()
        return Health("; ".join(filter(None, problems)), asdict(self._source.synchronizer.counters))
