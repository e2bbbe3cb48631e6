"""Tells a driver that has nothing to send from one that has died."""

import time

from rcl_interfaces.srv import GetParameters
from rclpy.client import Client
from rclpy.node import Node
from rclpy.task import Future

_ASK_EVERY_S, _ANSWER_HOLDS_S = 0.1, 0.5


class DriverLiveness:
    """A check that the node that publishes a topic is still running.

    It sends that node an empty request for parameters, which any running node answers. DDS alone
    would go on listing a killed driver's publisher for 20 s.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._client: Client | None = None
        self._request: Future | None = None
        self._asked_at = self._answered_at = -_ANSWER_HOLDS_S

    def is_alive(self, topic: str) -> bool:
        """Says whether the driver has answered recently. It never blocks.

        Call it for every window in which the topic is silent, because it also sends the requests.
        """
        now = time.monotonic()
        if self._request is not None and self._request.done():
            self._request, self._answered_at = None, self._asked_at
        if now - self._asked_at > (_ASK_EVERY_S if self._request is None else _ANSWER_HOLDS_S):
            self._ask(topic, now)
        return now - self._answered_at < _ANSWER_HOLDS_S and bool(
            self._node.count_publishers(topic)
        )

    def close(self) -> None:
        if self._client is not None:
            self._node.destroy_client(self._client)
        self._client = self._request = None

    def _ask(self, topic: str, now: float) -> None:
        self._asked_at = now
        publishers = self._node.get_publishers_info_by_topic(topic)
        services = [
            f"{publisher.node_namespace.rstrip('/')}/{publisher.node_name}/get_parameters"
            for publisher in publishers
            # DDS gives a node this placeholder name until it has learnt the real one.
            if "_UNKNOWN_" not in publisher.node_name
        ]
        if self._client is None or self._client.srv_name not in services:
            self.close()
            if not services:
                return
            self._client = self._node.create_client(GetParameters, services[0])
        if self._request is not None:
            self._client.remove_pending_request(self._request)
        is_ready = self._client.service_is_ready()
        self._request = self._client.call_async(GetParameters.Request()) if is_ready else None
