"""Keeps rclpy's executor cheap.

For every message it builds a wait set of everything that the nodes own, twice. With their thirty
services and as many QoS handlers, that took a sixth of a core.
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

_HOUSEKEEPING_PERIOD_S = 0.1
# Without any input, a service call or a signal may wait this long.
_LONGEST_SLEEP_S = 0.25


class LeanExecutor(SingleThreadedExecutor):  # type: ignore[misc]
    """Looks at services and QoS events only now and then."""

    def __init__(self) -> None:
        super().__init__()
        stop_waking_itself(self)
        self._housekeeping_at = 0.0
        self._is_due = self._has_looked = False

    def turn(self) -> None:
        self._is_due = time.monotonic() >= self._housekeeping_at
        self.spin_once(_LONGEST_SLEEP_S)
        if self._has_looked:
            self._housekeeping_at = time.monotonic() + _HOUSEKEEPING_PERIOD_S
            self._has_looked = False

    def can_execute(self, entity: Any) -> bool:
        if isinstance(entity, Service | Waitable):
            if not self._is_due:
                return False
            self._has_looked = True
        return bool(super().can_execute(entity))


class ThrottledCallbackGroup(MutuallyExclusiveCallbackGroup):  # type: ignore[misc]
    """After a callback, its subscription wakes nobody for as long as `rest_s` returns."""

    def __init__(self, rest_s: Callable[[], float]) -> None:
        super().__init__()
        self._rest_s, self._ended_at = rest_s, -math.inf

    def can_execute(self, entity: Any) -> bool:
        return time.monotonic() >= self._ended_at + self._rest_s() and super().can_execute(entity)

    def ending_execution(self, entity: Any) -> None:
        self._ended_at = time.monotonic()
        super().ending_execution(entity)
