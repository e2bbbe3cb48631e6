"""Reports a node's state on `/diagnostics`."""

from collections.abc import Callable
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

_PERIOD_S = 1.0


class Health(NamedTuple):
    """An empty `problem` means that all is well."""

    problem: str
    values: dict[str, object]


def publish_health(node: Node, check: Callable[[], Health], part: str = "") -> None:
    publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def publish() -> None:
        health = check()
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if health.problem else DiagnosticStatus.OK,
            name=node.get_fully_qualified_name() + (part and f": {part}"),
            message=health.problem or "ok",
            values=[KeyValue(key=key, value=str(value)) for key, value in health.values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = node.get_clock().now().to_msg()
        publisher.publish(message)

    node.create_timer(_PERIOD_S, publish)
