"""Publishes the settings' mount as a static transform, unless TF already has that link."""

import time

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

from evseg_ros.nodes.outputs import message_class
from evseg_ros.nodes.sources import SILENCE_TIMEOUT_S
from evseg_ros.nodes.timers import Timers
from evseg_ros.sensor.definitions import TF_TYPE, serialise
from evseg_ros.sensor.drivers import tf_topics
from evseg_ros.sensor.messages import transform_fields
from evseg_ros.sensor.mount import Mount
from evseg_ros.sensor.poses import NoPoseError, PoseHistory, Transform
from evseg_ros.settings import Settings

# Before the mount is published, other nodes' transforms need time to be discovered and read.
_WAIT_S = SILENCE_TIMEOUT_S + 1.5
_PERIOD_S = 0.5


def publish_fixed_link(node: Node, topic: str, link: Transform) -> Publisher:
    """Publishes a static transform, which late subscribers get while the publisher exists."""
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    publisher = node.create_publisher(message_class(TF_TYPE), topic, latched)
    publisher.publish(
        serialise(TF_TYPE, transform_fields(link, node.get_clock().now().nanoseconds))
    )
    return publisher


class MountPublisher:
    """A timer that publishes the mount for as long as nobody else publishes that link.

    The owner must keep `camera_frame` up to date, because the driver may name another frame.
    """

    def __init__(self, node: Node, settings: Settings, history: PoseHistory) -> None:
        self.camera_frame = settings.camera_frame
        self._node, self._history, self._topic = node, history, tf_topics(settings.tf_topic)[1]
        self._publisher: Publisher | None = None
        self._published = ""
        self._started_at, self._timers = time.monotonic(), Timers(node)
        if mount := Mount.of(settings):
            self._timers.every(_PERIOD_S, lambda: self._update(mount))

    def close(self) -> None:
        self._timers.close()
        self._withdraw()

    def _update(self, mount: Mount) -> None:
        camera = self.camera_frame.removeprefix("/")
        if time.monotonic() < self._started_at + _WAIT_S:
            return
        link = Transform.from_matrix(mount.frame, camera, mount.pose)
        # The node receives its own transform too. Any other link for the camera is somebody else's.
        try:
            is_taken = (
                mount.is_in_tf(self._history, camera) and self._history.newest(camera) != link
            )
        except NoPoseError:
            # TF has a loop, which the diagnostics report.
            return
        if is_taken:
            self._withdraw()
        elif camera != self._published:
            self._withdraw()
            self._publisher = publish_fixed_link(self._node, self._topic, link)
            self._published = camera
            self._node.get_logger().info(f"published {mount.frame} to {camera} on {self._topic}")

    def _withdraw(self) -> None:
        if self._publisher is not None:
            self._node.destroy_publisher(self._publisher)
        self._publisher, self._published = None, ""
