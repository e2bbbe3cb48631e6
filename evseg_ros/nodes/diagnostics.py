"""Reports a node's health on `/diagnostics`, and logs each new problem or cause."""

import re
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
PERIOD_S = 1.0

_HISTORY_CHECKS = 3
# A problem is logged again only if it had been gone for this long.
_LOG_AGAIN_S = 30.0
# Texts are cut short, because they can quote fields of any length from a received message.
_MAX_TEXT_CHARACTERS = 500
_NUMBERS = re.compile(r"-?\d[\d.,]*")
_Counts = TypeVar("_Counts")


class CountHistory(Generic[_Counts]):
    """The counts of the last few health checks, from which rates are computed."""

    def __init__(self, first: _Counts) -> None:
        self._past = deque([(time.monotonic(), first)], maxlen=_HISTORY_CHECKS)

    def swap(self, counts: _Counts) -> tuple[_Counts, float]:
        """Stores these counts, and returns the oldest stored counts and their age in seconds."""
        (then, earlier), now = self._past[0], time.monotonic()
        self._past.append((now, counts))
        return earlier, now - then


class Diagnostics:
    """A timer that publishes and logs a node's health once a second.

    `check` returns the node's own health under the key "", and that of each part under its name.
    """

    def __init__(self, node: Node, check: Callable[[], dict[str, Health]]) -> None:
        self._node, self._check = node, check
        self._publisher = node.create_publisher(DiagnosticArray, TOPIC, 10)
        # A cause is a problem's kind together with its text, less any numbers. This maps each
        # logged cause to the time at which it last held.
        self._logged: dict[tuple[str, str], float] = {}
        self._last_causes: set[tuple[str, str]] = set()
        Timers(node).every(PERIOD_S, self._publish)

    def _publish(self) -> None:
        parts = self._check()
        self._log([problem for health in parts.values() for problem in health.problems])
        message = DiagnosticArray(status=[self._status(*part) for part in parts.items()])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _status(self, part: str, health: Health) -> DiagnosticStatus:
        level = DiagnosticStatus.WARN if health.problems else DiagnosticStatus.OK
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if any(p.is_fatal for p in health.problems) else level,
            name=self._node.get_fully_qualified_name() + (part and f": {part}"),
            message=SEPARATOR.join(
                problem.text[:_MAX_TEXT_CHARACTERS] for problem in health.problems
            )
            or "ok",
            hardware_id=HARDWARE_ID,
            values=[KeyValue(key=key, value=str(value)) for key, value in health.values.items()],
        )

    def _log(self, problems: list[Problem]) -> None:
        now, logger = time.monotonic(), self._node.get_logger()
        self._logged = {key: at for key, at in self._logged.items() if now - at < _LOG_AGAIN_S}
        causes = {(p.kind, _NUMBERS.sub("", p.text)): p for p in problems if not p.is_logged}
        for cause, problem in causes.items():
            if cause not in self._logged:
                # A new cause of a known problem is logged only if it lasts for two checks, because
                # a driver passes through several causes as it starts.
                is_known = any(kind == problem.kind for kind, _ in self._logged)
                if is_known and cause not in self._last_causes:
                    continue
                # These are two calls, because rclpy ties one severity to each line that logs.
                if problem.is_fatal:
                    logger.error(problem.text[:_MAX_TEXT_CHARACTERS])
                else:
                    logger.warning(problem.text[:_MAX_TEXT_CHARACTERS])
            self._logged[cause] = now
        self._last_causes = set(causes)
