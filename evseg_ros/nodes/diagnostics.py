"""Reports a node's health on `/diagnostics`, and each new problem in the log."""

import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from evseg_ros.health import Health, Problem
from evseg_ros.nodes.timers import Timers

TOPIC = "/diagnostics"
HARDWARE_ID = "evseg_ros"
SEPARATOR = " | "

_PERIOD_S = 1.0
_LOOKBACK_CHECKS = 3
# A problem is logged again only if it had been gone for this long.
_LOG_AGAIN_S = 30.0
# Texts can quote a message's fields.
_MAX_TEXT = 500
_Counts = TypeVar("_Counts")


class Lookback(Generic[_Counts]):
    """Remembers counts for a few checks, to make rates of them."""

    def __init__(self, first: _Counts) -> None:
        self._past = deque([(time.monotonic(), first)], maxlen=_LOOKBACK_CHECKS)

    def swap(self, counts: _Counts) -> tuple[_Counts, float]:
        """The oldest counts, and their age in seconds."""
        (then, earlier), now = self._past[0], time.monotonic()
        self._past.append((now, counts))
        return earlier, now - then


class Diagnostics:
    """`check` gives the health of the node, under the key "", and of any named parts."""

    def __init__(self, node: Node, check: Callable[[], dict[str, Health]]) -> None:
        self._node, self._check = node, check
        self._publisher = node.create_publisher(DiagnosticArray, TOPIC, 10)
        self._seen_at: dict[str, float] = {}
        Timers(node).every(_PERIOD_S, self._publish)

    def _publish(self) -> None:
        message = DiagnosticArray(status=[self._status(*part) for part in self._check().items()])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _status(self, part: str, health: Health) -> DiagnosticStatus:
        for problem in health.problems:
            self._log(problem)
        level = DiagnosticStatus.WARN if health.problems else DiagnosticStatus.OK
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if any(p.is_fatal for p in health.problems) else level,
            name=self._node.get_fully_qualified_name() + (part and f": {part}"),
            message=SEPARATOR.join(each.text[:_MAX_TEXT] for each in health.problems) or "ok",
            hardware_id=HARDWARE_ID,
            values=[KeyValue(key=key, value=str(value)) for key, value in health.values.items()],
        )

    def _log(self, problem: Problem) -> None:
        now, logger = time.monotonic(), self._node.get_logger()
        if now - self._seen_at.get(problem.kind, -_LOG_AGAIN_S) >= _LOG_AGAIN_S:
            # rclpy ties a severity to the line that logs.
            if problem.is_fatal:
                logger.error(problem.text[:_MAX_TEXT])
            else:
                logger.warning(problem.text[:_MAX_TEXT])
        self._seen_at[problem.kind] = now
