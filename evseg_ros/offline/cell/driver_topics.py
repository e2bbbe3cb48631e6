"""Publishes the cell's camera and TF, as libcaer_driver and an arm's driver would."""

from typing import cast

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

from evseg_ros.nodes.outputs import message_class
from evseg_ros.offline.simulation.sensor.driver_bags import DriverBag
from evseg_ros.sensor.bag_writer import BagWriter
from evseg_ros.sensor.definitions import CAMERA_INFO_TYPE, PACKET_TYPE
from evseg_ros.sensor.drivers import STATIC_TF_TOPIC

_DEPTH = 20
# Of the driver's two encodings, this is the smaller, and its default.
_FORMAT = "libcaer_cmp"


def live_driver(node: Node) -> DriverBag:
    """Returns a writer that publishes its items, with the bytes that a simulated bag would hold."""
    # A missing package should stop the start, and not the first window.
    message_class(PACKET_TYPE)
    return DriverBag(cast(BagWriter, _Publishers(node)), _FORMAT)


class _Publishers:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publishers: dict[str, Publisher] = {}

    def write(self, topic: str, type_name: str, _: int, raw: bytes) -> None:
        if topic not in self._publishers:
            qos = QoSProfile(depth=_DEPTH)
            if topic == STATIC_TF_TOPIC or type_name == CAMERA_INFO_TYPE:
                qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            kind = message_class(type_name)
            self._publishers[topic] = self._node.create_publisher(kind, topic, qos)
        self._publishers[topic].publish(raw)
