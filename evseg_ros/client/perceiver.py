"""Asks the inference node for grasps."""

import json
import time
from itertools import count
from typing import Any

from diagnostic_msgs.msg import KeyValue
from rclpy.qos import DurabilityPolicy, QoSProfile

from evseg_ros.client.connection import Connection
from evseg_ros.errors import EvsegError
from evseg_ros.output.replies import answer_from_json
from evseg_ros.picking.answers import Answer

_DEPTH = 64
# This is longer than the node lets a request wait, so it expires only if the node has gone.
_REPLY_S = 15.0
_RETRY_S = 0.25


class RosPerceiver:
    """A `Perceiver` that asks the inference node over ROS.

    Its poses are in `frame`, and its grasps are for the grippers in `tools`. It waits for up to
    `timeout_s` until the node is active and has windows. A request that the node refuses, or does
    not reply to, raises `EvsegError`.
    """

    def __init__(self, namespace: str = "/evseg", timeout_s: float = 60.0) -> None:
        self._ros, self._numbers = Connection("evseg_client", namespace), count()
        self._key = ""
        self._reply: dict[str, Any] | None = None
        self._requests = self._ros.node.create_publisher(KeyValue, "request", _DEPTH)
        latched = QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._ros.node.create_subscription(KeyValue, "reply", self._receive, latched)
        try:
            status = self._wait_until_ready(time.monotonic() + timeout_s)
        except EvsegError:
            self.close()
            raise
        self.frame: str = status["frame"]
        self.tools: list[str] = status["tools"]

    def start_scan(self) -> None:
        self._request("start_scan")

    def ask(self, object_id: int = 0, class_name: str = "") -> Answer:
        words = ["ask", str(object_id or ""), class_name and f"class {class_name}"]
        return answer_from_json(self._request(" ".join(words)))

    def report_failure(self, offer_id: str) -> None:
        self._request(f"failed {offer_id}")

    def is_gone(self, offer_id: str) -> bool | None:
        is_gone: bool | None = self._request(f"is_gone {offer_id}")["is_gone"]
        return is_gone

    def close(self) -> None:
        self._ros.close()

    def _wait_until_ready(self, deadline: float) -> dict[str, Any]:
        problem = self._no_reply_text()
        while True:
            if (reply := self._exchange("status", 4 * _RETRY_S)) is not None:
                if "error" not in reply:
                    return reply
                problem = reply["error"]
            if time.monotonic() > deadline:
                raise EvsegError(problem)
            time.sleep(_RETRY_S)

    def _request(self, text: str) -> dict[str, Any]:
        if (reply := self._exchange(text, _REPLY_S)) is None:
            raise EvsegError(self._no_reply_text())
        if "error" in reply:
            raise EvsegError(reply["error"])
        return reply

    def _exchange(self, text: str, timeout_s: float) -> dict[str, Any] | None:
        self._key, self._reply = f"{self._ros.node.get_name()}/{next(self._numbers)}", None
        if self._ros.wait_until(self._requests.get_subscription_count, timeout_s):
            self._requests.publish(KeyValue(key=self._key, value=text))
            self._ros.wait_until(lambda: self._reply is not None, timeout_s)
        return self._reply

    def _receive(self, message: KeyValue) -> None:
        if message.key == self._key:
            self._reply = json.loads(message.value)

    def _no_reply_text(self) -> str:
        return (
            f"nothing replies to {self._requests.topic_name}: launch grasp_seg.launch.py with "
            "this namespace and ROS_DOMAIN_ID"
        )
