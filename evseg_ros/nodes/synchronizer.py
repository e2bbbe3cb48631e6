"""The `synchronizer` node: a source's windows, stamped in ROS time."""

import array
import time
from dataclasses import replace

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import UInt8MultiArray

from evseg_ros.health import Health
from evseg_ros.nodes.camera import CameraSource
from evseg_ros.nodes.driver import DriverSource
from evseg_ros.nodes.intake import WINDOWS_DEPTH, WINDOWS_TOPIC
from evseg_ros.nodes.messages import Output, header_at, image_message
from evseg_ros.nodes.replay import ReplaySource
from evseg_ros.nodes.sources import Deliver, Source
from evseg_ros.settings import SynchronizerSettings
from evseg_ros.windows.parcels import Parcel, pack


def open_source(node: Node, settings: SynchronizerSettings, deliver: Deliver) -> Source:
    if settings.is_replay:
        return ReplaySource(node, settings, deliver)
    if settings.source:
        return CameraSource(node, settings, deliver)
    return DriverSource(node, settings, deliver)


class Synchronizing:
    """`hand_over` takes each window to an inference node in this process."""

    def __init__(
        self, node: Node, settings: SynchronizerSettings, hand_over: Deliver | None
    ) -> None:
        self._node, self._settings, self._hand_over = node, settings, hand_over
        self._event_frame = Output(node, Image, "event_frame")
        self._voxel_grid = Output(node, Image, "voxel_grid")
        self._windows = Output(node, UInt8MultiArray, WINDOWS_TOPIC, WINDOWS_DEPTH)
        self._source: Source | None = None
        self._number = self._first_epoch = 0

    def configure(self) -> None:
        """There is nothing to load. The source is opened only while it is read."""

    def activate(self) -> None:
        # Unlike any epoch before, even of an earlier process that the same inference node heard.
        self._first_epoch = time.time_ns()
        self._source = open_source(self._node, self._settings, self._deliver)

    def deactivate(self) -> None:
        if self._source:
            self._source.close()
        self._source = None

    def clean_up(self) -> None:
        """As with `configure`."""

    def health(self) -> dict[str, Health]:
        assert self._source
        return {"": self._source.health()}

    def _deliver(self, parcel: Parcel) -> None:
        self._number += 1
        window = replace(parcel.window, epoch=self._first_epoch + parcel.window.epoch)
        parcel = replace(
            parcel, window=window, number=self._number, stamp_ns=max(0, parcel.stamp_ns)
        )
        if self._hand_over:
            self._hand_over(parcel)
        self._windows.publish_if_subscribed(
            lambda: UInt8MultiArray(data=array.array("B", pack(parcel)))
        )
        header, bins = header_at(parcel.stamp_ns, window.frame_id), self._settings.voxel_bins
        self._event_frame.publish_if_subscribed(
            lambda: image_message(header, np.dstack(list(window.event_frame)), "32FC2")
        )
        self._voxel_grid.publish_if_subscribed(
            lambda: image_message(header, np.dstack(list(window.voxel_grid(bins))), f"32FC{bins}")
        )
