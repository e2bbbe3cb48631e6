"""All that reaches past rclpy's public interface, so that a release can break only this file."""

from collections.abc import Callable
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.executors import Executor
from rclpy.node import Node
from rclpy.subscription import Subscription


def take_raw_message(subscription: Subscription) -> tuple[bytes, int] | None:
    """Takes a waiting message without the executor. Returns its bytes and when it was sent."""
    with subscription.handle:
        taken = subscription.handle.take_message(subscription.msg_type, True)
    return (taken[0], taken[1]["source_timestamp"]) if taken else None


def stop_waking_itself(executor: Executor) -> None:
    """An executor wakes itself after each callback, which only serves other threads."""
    executor._guard.trigger = lambda: None


def refuse_impossible_transitions(node: Node) -> None:
    """rclpy raises on a transition that the state does not allow, which would end the process."""
    for service in node.services:
        if service.srv_type is ChangeState:
            service.callback = _answering_failure(service.callback)


def _answering_failure(change_state: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def answer(request: Any, response: Any) -> Any:
        try:
            return change_state(request, response)
        except RuntimeError:
            response.success = False
            return response

    return answer
