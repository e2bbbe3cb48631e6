"""Subscribes to the tracker's prompt topics."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node

from evseg_ros.errors import EvsegError
from evseg_ros.health import Problem
from evseg_ros.nodes.outputs import message_class
from evseg_ros.output.topics import PROMPTS
from evseg_ros.pipeline import Perception, Result
from evseg_ros.sensor.images import decode_pixels
from evseg_ros.sensor.messages import MessageDecoder, header_stamp_ns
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
_REFUSAL_SHOWN_S = 5.0


class PromptTopics:
    """The subscriptions that pass prompts on to `perception`.

    `refused` counts the prompts that were not carried out.
    """

    def __init__(self, node: Node) -> None:
        self._node, self._decoder = node, MessageDecoder(0)
        self.perception: Perception | None = None
        # For each recent window, this holds its stamp in ROS nanoseconds and in sensor
        # microseconds.
        self._stamps: deque[tuple[int, int]] = deque(maxlen=PROMPT_REACH_US // WINDOW_US)
        self.refused = 0
        self._refusal, self._refused_at = "", 0.0
        readers: dict[str, Callable[[Any], Prompt]] = {
            "prompt/mask": lambda m: MaskPrompt(decode_pixels(m), self._sensor_us(m.header)),
            "prompt/click": lambda m: ClickPrompt(m.point.x, m.point.y, self._sensor_us(m.header)),
            "prompt/remove": lambda m: RemovePrompt(m.data),
            "prompt/reset": lambda _: ResetPrompt(),
        }
        for name, read in readers.items():
            type_name = PROMPTS[name].type_name
            kind, receive = message_class(type_name), partial(self._receive, type_name, read)
            # The subscription is raw, because rclpy raises in the executor on text that is not
            # UTF-8.
            node.create_subscription(kind, name, receive, _QUEUE_DEPTH, raw=True)

    @property
    def problem(self) -> Problem | None:
        is_recent = self._refusal and time.monotonic() - self._refused_at < _REFUSAL_SHOWN_S
        return Problem("prompt", self._refusal, is_logged=True) if is_recent else None

    def note(self, stamp_ns: int, result: Result) -> None:
        """Records a window's stamp and refused prompts.

        Call it before the result is published, because a prompt may refer to that result at once.
        """
        self._stamps.append((stamp_ns, result.stamp_us))
        for reason in result.refusals:
            self._refuse(reason)

    def _receive(self, type_name: str, read: Callable[[Any], Prompt], raw: bytes) -> None:
        try:
            if not self.perception:
                raise EvsegError("the node is not active")
            self.perception.prompt(read(self._decoder.deserialise(raw, type_name)))
        except EvsegError as error:
            self._refuse(str(error))

    def _sensor_us(self, header: Any) -> int | None:
        """Converts a prompt's stamp to sensor time. None means that it is for the next window."""
        stamp_ns = header_stamp_ns(header)
        if stamp_ns == 0 or not self._stamps:
            return None
        # The deque is copied, because the inference thread appends to it.
        ros_ns, sensor_us = min(self._stamps.copy(), key=lambda pair: abs(pair[0] - stamp_ns))
        return int(sensor_us + (stamp_ns - ros_ns) // 1000)

    def _refuse(self, reason: str) -> None:
        self.refused += 1
        self._refusal = f"prompt refused: {reason}"
        self._refused_at = time.monotonic()
        self._node.get_logger().warning(self._refusal)
