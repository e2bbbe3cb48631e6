"""Publishes messages that are built as `Fields`, without ROS's message classes."""

from collections.abc import Callable
from importlib import import_module

from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions

from evseg_ros.output.topics import REPLIES, RESULTS, WINDOWS
from evseg_ros.sensor.definitions import Fields, serialise

_QUEUE_DEPTH = 5


def message_class(type_name: str) -> type:
    package, *_, name = type_name.split("/")
    kind: type = getattr(import_module(f"{package}.msg"), name)
    return kind


class Output:
    """A reliable, volatile publisher, which suits both kinds of subscriber."""

    def __init__(self, node: Node, topic: str, depth: int = _QUEUE_DEPTH) -> None:
        self._type_name = (RESULTS | WINDOWS | REPLIES)[topic].type_name
        self._publisher = node.create_publisher(
            message_class(self._type_name),
            topic,
            QoSProfile(depth=depth),
            qos_overriding_options=QoSOverridingOptions.with_default_policies(),
        )

    def publish_if_subscribed(self, build: Callable[[], Fields]) -> None:
        """Builds and publishes a message, unless the topic has no subscriber."""
        if self._publisher.get_subscription_count():
            self._publisher.publish(serialise(self._type_name, build()))
