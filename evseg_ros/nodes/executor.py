"""Keeps rclpy's executor cheap.

For every message it builds a wait set of everything that the nodes own, twice. With their thirty
services and as many QoS handlers, that took a sixth of a core.
"""

import time
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.service import Service
from rclpy.waitable import Waitable

from evseg_ros.nodes.rclpy_internals import stop_waking_itself

_HOUSEKEEPING_PERIOD_S = 0.1


class LeanExecutor(SingleThreadedExecutor):  # type: ignore[misc]
    """Looks at services and QoS events only now and then."""

    def __init__(self) -> None:
        super().__init__()
        stop_waking_itself(self)
        self._housekeeping_at = 0.0
        self._is_due = self._has_looked = False

    def turn(self) -> None:
        self._is_due = time.monotonic() >= self._housekeeping_at
        self.spin_once(_HOUSEKEEPING_PERIOD_S)
        if self._has_looked:
            self._housekeeping_at = time.monotonic() + _HOUSEKEEPING_PERIOD_S
            self._has_looked = False

    def can_execute(self, entity: Any) -> bool:
        if isinstance(entity, Service | Waitable):
            if not self._is_due:
                return False
            self._has_looked = True
        return bool(super().can_execute(entity))


class Unhurried(MutuallyExclusiveCallbackGroup):  # type: ignore[misc]
    """After a callback, its subscription wakes nobody for `rest_s`."""

    def __init__(self, rest_s: float) -> None:
        super().__init__()
        self._rest_s, self._resting_until = rest_s, 0.0

    def can_execute(self, entity: Any) -> bool:
        return time.monotonic() >= self._resting_until and super().can_execute(entity)

    def ending_execution(self, entity: Any) -> None:
        self._resting_until = time.monotonic() + self._rest_s
        super().ending_execution(entity)
