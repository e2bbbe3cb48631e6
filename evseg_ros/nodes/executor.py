"""Reduces the CPU time that rclpy's executor takes.

For every message, the executor twice builds a wait set of everything that the nodes own. With their
thirty services and as many QoS handlers, that would take a sixth of a core.
"""

import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.service import Service
from rclpy.waitable import Waitable

from evseg_ros.nodes.rclpy_internals import stop_waking_itself

_SERVICE_PERIOD_S = 0.1
# Without any input, a service call or a signal may wait this long.
_MAX_SLEEP_S = 0.25


class LeanExecutor(SingleThreadedExecutor):  # type: ignore[misc]
    """An executor that checks services and QoS events only ten times a second."""

    def __init__(self) -> None:
        super().__init__()
        stop_waking_itself(self)
        self._services_due_at = 0.0
        self._is_due = self._has_checked_services = False

    def turn(self) -> None:
        """Waits for one callback, and runs it."""
        self._is_due = time.monotonic() >= self._services_due_at
        self.spin_once(_MAX_SLEEP_S)
        if self._has_checked_services:
            self._services_due_at = time.monotonic() + _SERVICE_PERIOD_S
            self._has_checked_services = False

    def can_execute(self, entity: Any) -> bool:
        if isinstance(entity, Service | Waitable):
            if not self._is_due:
                return False
            self._has_checked_services = True
        return bool(super().can_execute(entity))


class ThrottledCallbackGroup(MutuallyExclusiveCallbackGroup):  # type: ignore[misc]
    """A callback group that the executor ignores for `pause_s()` seconds after each callback."""

    def __init__(self, pause_s: Callable[[], float]) -> None:
        super().__init__()
        self._pause_s, self._ended_at = pause_s, -math.inf

    def can_execute(self, entity: Any) -> bool:
        return time.monotonic() >= self._ended_at + self._pause_s() and super().can_execute(entity)

    def ending_execution(self, entity: Any) -> None:
        self._ended_at = time.monotonic()
        super().ending_execution(entity)
