"""The tracker's prompt topics."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from geometry_msgs.msg import PointStamped
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Empty, Header, UInt16

from evseg_ros.errors import EvsegError
from evseg_ros.pipeline import Perception, Result
from evseg_ros.sensor.images import decode_pixels
from evseg_ros.sensor.messages import header_stamp_ns
from evseg_ros.tracking.prompts import (
    PROMPT_REACH_US,
    ClickPrompt,
    MaskPrompt,
    Prompt,
    RemovePrompt,
    ResetPrompt,
)
from evseg_ros.windows.window import WINDOW_US

_QUEUE_DEPTH = 20
_REFUSAL_SHOWN_NS = 5 * 10**9


class PromptTopics:
    """`refused` counts the prompts that were not carried out."""

    def __init__(self, node: Node, perception: Perception) -> None:
        self._node, self._perception = node, perception
        # Of each recent window: its stamp in ROS nanoseconds, and in sensor microseconds.
        self._stamps: deque[tuple[int, int]] = deque(maxlen=PROMPT_REACH_US // WINDOW_US)
        self.refused = 0
        self._refusal, self._refused_at_ns = "", 0
        readers: dict[str, tuple[type, Callable[[Any], Prompt]]] = {
            "mask": (Image, lambda m: MaskPrompt(decode_pixels(m), self._sensor_us(m.header))),
            "click": (
                PointStamped,
                lambda m: ClickPrompt(m.point.x, m.point.y, self._sensor_us(m.header)),
            ),
            "remove": (UInt16, lambda m: RemovePrompt(m.data)),
            "reset": (Empty, lambda _: ResetPrompt()),
        }
        for name, (kind, read) in readers.items():
            receive = partial(self._receive, read)
            node.create_subscription(kind, f"prompt/{name}", receive, _QUEUE_DEPTH)

    @property
    def problem(self) -> str:
        """A recent refusal, or nothing."""
        age_ns = self._node.get_clock().now().nanoseconds - self._refused_at_ns
        return self._refusal if age_ns < _REFUSAL_SHOWN_NS else ""

    def note(self, header: Header, result: Result) -> None:
        """Call it before the result is published, since a prompt may answer it at once."""
        self._stamps.append((header_stamp_ns(header), result.stamp_us))
        for reason in result.refusals:
            self._refuse(reason)

    def _receive(self, read: Callable[[Any], Prompt], message: Any) -> None:
        try:
            self._perception.prompt(read(message))
        except EvsegError as error:
            self._refuse(str(error))

    def _sensor_us(self, header: Header) -> int | None:
        stamp_ns = header_stamp_ns(header)
        if stamp_ns == 0 or not self._stamps:
            return None
        # A copy, because the other thread appends.
        ros_ns, sensor_us = min(self._stamps.copy(), key=lambda pair: abs(pair[0] - stamp_ns))
        return int(sensor_us + (stamp_ns - ros_ns) // 1000)

    def _refuse(self, reason: str) -> None:
        self.refused += 1
        self._refusal = f"prompt refused: {reason}"
        self._refused_at_ns = self._node.get_clock().now().nanoseconds
        self._node.get_logger().warning(self._refusal)
