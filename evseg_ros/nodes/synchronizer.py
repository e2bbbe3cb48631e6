"""The `synchronizer` node, which takes windows from a source and passes them on to inference."""

import time
from dataclasses import replace

import numpy as np
from rclpy.node import Node

from evseg_ros.errors import EvsegError
from evseg_ros.health import Health
from evseg_ros.nodes.driver import DriverSource, SimulatedSource
from evseg_ros.nodes.inputs import WINDOWS_DEPTH, WINDOWS_TOPIC
from evseg_ros.nodes.outputs import Output
from evseg_ros.nodes.sources import Deliver, Source
from evseg_ros.sensor.definitions import header, image
from evseg_ros.sensor.drivers import (
    NO_TOPIC,
    live_calibration_topics,
    live_events_topic,
    live_frame_topics,
    tf_topics,
)
from evseg_ros.settings import SynchronizerSettings
from evseg_ros.source_settings import SIM
from evseg_ros.windows.messages import WindowMessage, pack


def open_source(node: Node, settings: SynchronizerSettings, deliver: Deliver) -> Source:
    # Two of the sources are imported late. They load dv-processing, which takes 12 MB of memory and
    # which a driver's users do not need.
    if settings.is_replay:
        from evseg_ros.nodes.replay import ReplaySource

        return ReplaySource(node, settings, deliver)
    if settings.source == SIM:
        return SimulatedSource(node, settings, deliver)
    if settings.source:
        from evseg_ros.nodes.camera import CameraSource

        return CameraSource(node, settings, deliver)
    return DriverSource(node, settings, deliver)


class SynchronizerJob:
    """The work of the `synchronizer` node.

    `to_inference` passes each window to the inference node, if that is in the same process.
    """

    def __init__(
        self, node: Node, settings: SynchronizerSettings, to_inference: Deliver | None
    ) -> None:
        self._node, self._settings, self._to_inference = node, settings, to_inference
        self._event_frame = Output(node, "event_frame")
        self._voxel_grid = Output(node, "voxel_grid")
        self._windows = Output(node, WINDOWS_TOPIC, WINDOWS_DEPTH)
        self._source: Source | None = None
        self._number = self._first_epoch = 0

    def configure(self) -> None:
        """Checks the topic names. The source is not opened until the node is activated."""
        settings = self._settings
        topics = [live_events_topic(settings), *live_frame_topics(settings)]
        topics += [*live_calibration_topics(settings), *tf_topics(settings.tf_topic)]
        if topics[0] == topics[1] == NO_TOPIC:
            raise EvsegError(f"events_topic and frames_topic cannot both be {NO_TOPIC}")
        # A replay's topics are only names in its bag, so ROS need not accept them.
        for topic in () if self._settings.is_replay else topics:
            try:
                self._node.resolve_topic_name(topic)
            except (RuntimeError, ValueError) as error:
                raise EvsegError(f"{topic!r} is not a valid name for a topic") from error

    def activate(self) -> None:
        # The epoch must differ from every earlier one, even from those of an earlier process that
        # fed the same inference node.
        self._first_epoch = time.time_ns()
        self._source = open_source(self._node, self._settings, self._deliver)

    def deactivate(self) -> None:
        if self._source:
            self._source.close()
        self._source = None

    def clean_up(self) -> None:
        """Does nothing, because `configure` keeps nothing."""

    def health(self) -> dict[str, Health]:
        assert self._source
        return {"": self._source.health()}

    def _deliver(self, message: WindowMessage) -> None:
        self._number += 1
        window = replace(message.window, epoch=self._first_epoch + message.window.epoch)
        message = replace(
            message, window=window, number=self._number, stamp_ns=max(0, message.stamp_ns)
        )
        if self._to_inference:
            self._to_inference(message)
        self._windows.publish_if_subscribed(
            lambda: {"data": np.frombuffer(pack(message), np.uint8)}
        )
        head, bins = header(message.stamp_ns, window.frame_id), self._settings.voxel_bins
        self._event_frame.publish_if_subscribed(
            lambda: image(head, np.dstack(list(window.event_frame)), "32FC2")
        )
        self._voxel_grid.publish_if_subscribed(
            lambda: image(head, np.dstack(list(window.voxel_grid(bins))), f"32FC{bins}")
        )
