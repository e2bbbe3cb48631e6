"""Holds all use of rclpy's private interfaces, so that a new rclpy can break only this file."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import Executor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.service import Service
from rclpy.subscription import Subscription


def take_raw_message(subscription: Subscription) -> tuple[bytes, int] | None:
    """Takes a waiting message without the executor. Returns its bytes and when it was sent."""
    with subscription.handle:
        taken = subscription.handle.take_message(subscription.msg_type, True)
    return (taken[0], taken[1]["source_timestamp"]) if taken else None


def stop_waking_itself(executor: Executor) -> None:
    """Stops an executor from waking itself after each callback, which only other threads need."""
    executor._guard.trigger = lambda: None


def refuse_impossible_transitions(node: Node) -> None:
    """Makes the node answer an impossible lifecycle transition with a failure.

    rclpy raises on a transition that the state does not allow, which would end the process.
    """
    for service in node.services:
        if service.srv_type is ChangeState:
            service.callback = _fail_instead_of_raising(service.callback)


def _fail_instead_of_raising(change_state: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def answer(request: Any, response: Any) -> Any:
        try:
            return change_state(request, response)
        except RuntimeError:
            response.success = False
            return response

    return answer


class _HiddenFromExecutors(ReentrantCallbackGroup):  # type: ignore[misc]
    def can_execute(self, entity: Any) -> bool:
        return False


class PrivateWaitSet:
    """A wait set in which one thread waits for some of a node's inputs, in place of the executor.

    It is needed because a node can have only one executor. It also lets a service reply after its
    callback has returned.
    """

    def __init__(self, node: Node) -> None:
        self._node, self._group = node, _HiddenFromExecutors()
        self._guard = node.create_guard_condition(lambda: None, self._group)
        self._subscriptions: list[Subscription] = []
        self._services: list[Service] = []

    def subscribe(self, kind: type, topic: str, depth: int, take: Callable[[bytes], None]) -> None:
        self._subscriptions.append(
            self._node.create_subscription(
                kind, topic, take, depth, callback_group=self._group, raw=True
            )
        )

    def serve(
        self, kind: type, name: str, take: Callable[[Any, Callable[[Any], None]], None]
    ) -> None:
        """Creates a service. `take` gets each request, and a function that sends the response."""
        service = self._node.create_service(kind, name, take, callback_group=self._group)
        self._services.append(service)

    def wake(self) -> None:
        """Ends the current or the next `wait`. Any thread may call it."""
        self._guard.trigger()

    def wait(self, timeout_s: float | None) -> None:
        """Waits for input, and then handles one message or request from each input that has any."""
        counts = len(self._subscriptions), 1, 0, 0, len(self._services), 0
        wait_set = rclpy_implementation.WaitSet(*counts, self._node.context.handle)
        wait_set.clear_entities()
        wait_set.add_guard_condition(self._guard.handle)
        for subscription in self._subscriptions:
            wait_set.add_subscription(subscription.handle)
        for service in self._services:
            wait_set.add_service(service.handle)
        wait_set.wait(-1 if timeout_s is None else round(1e9 * timeout_s))
        for subscription in self._subscriptions:
            if taken := take_raw_message(subscription):
                subscription.callback(taken[0])
        for service in self._services:
            try:
                request, header = service.handle.service_take_request(service.srv_type.Request)
            except UnicodeDecodeError:
                # The request's header is lost with it, so the request cannot be answered.
                self._node.get_logger().warning(f"{service.srv_name}: a request is not UTF-8")
                continue
            if header is not None:
                service.callback(request, partial(_send_response, service, header))


def _send_response(service: Service, header: Any, response: Any) -> None:
    # Humble raises if the client has gone in the meantime.
    with suppress(RuntimeError):
        service.send_response(response, header)
