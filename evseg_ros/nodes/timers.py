"""Groups a node's timers, so that they can be destroyed together."""

from collections.abc import Callable

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.timer import Timer


class Timers:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._timers: list[Timer] = []

    def every(self, seconds: float, call: Callable[[], None], *, in_ros_time: bool = False) -> None:
        """Starts a timer. By default it uses a steady clock, which runs even if `/clock` stops."""
        clock = None if in_ros_time else Clock(clock_type=ClockType.STEADY_TIME)
        self._timers.append(self._node.create_timer(seconds, call, clock=clock))

    def close(self) -> None:
        while self._timers:
            self._node.destroy_timer(self._timers.pop())
