"""Serves the inference node's topics and services for a planner, in a thread of their own.

The executor is not used for them. It checks services only ten times a second, and planning an
answer would block it for several windows.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import KeyValue
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_srvs.srv import Trigger

from evseg_ros.errors import EvsegError
from evseg_ros.nodes.outputs import Output
from evseg_ros.nodes.rclpy_internals import PrivateWaitSet
from evseg_ros.nodes.request_queue import MAX_WAITING, Reply, RequestQueue
from evseg_ros.nodes.requests import ASK, MAX_TEXT, START_SCAN, parse_request
from evseg_ros.output.replies import advice_message, answer_to_json, offers_message
from evseg_ros.output.topics import REQUESTS
from evseg_ros.picking.answers import State
from evseg_ros.pipeline import Result
from evseg_ros.sensor.definitions import header
from evseg_ros.sensor.messages import MessageDecoder
from evseg_ros.settings import Settings
from evseg_ros.workers import DETECTOR_NICENESS, background_worker

# While a request waits and no result comes, its time limit is checked this often.
_CHECK_S = 0.05
_DEPTH = 2 * MAX_WAITING


class PlannerServer:
    """The server for a planner's requests. It replies until closed, even in an inactive node."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self._frame = node, settings.target_frame
        self.requests = RequestQueue(settings, lambda: node.get_clock().now().nanoseconds)
        self._decoder, self._is_closed = MessageDecoder(0), False
        # Replies are latched, so that a client that DDS has not yet matched still gets its reply.
        latched = QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._replies = node.create_publisher(KeyValue, "reply", latched)
        self._offers, self._advice = Output(node, "offers"), Output(node, "scan_advice")
        self._inputs = PrivateWaitSet(node)
        self._inputs.subscribe(KeyValue, "request", _DEPTH, self._take_message)
        for verb in (ASK, START_SCAN):
            self._inputs.serve(Trigger, verb, partial(self._take_trigger, verb))
        self._serve_moveit()
        self._running = background_worker(DETECTOR_NICENESS).submit(self._run)

    def note(self, result: Result, stamp_ns: int) -> None:
        self.requests.note(result, stamp_ns)
        if self.requests.is_waiting:
            self._inputs.wake()

    def raise_any_crash(self) -> None:
        if self._running.done():
            self._running.result()

    def close(self) -> None:
        self._is_closed = True
        self._inputs.wake()
        self._running.exception()

    def _serve_moveit(self) -> None:
        try:
            from evseg_ros.nodes.grasp_planning import GraspPlanning, planning_response
        except ImportError as error:
            self._node.get_logger().info(f"plan_grasps is not served without MoveIt ({error})")
            return

        def take(call: Any, send: Callable[[Any], None]) -> None:
            text = f"{ASK} {call.target.id}"
            self._take(text, lambda reply: send(planning_response(reply, self._frame)))

        self._inputs.serve(GraspPlanning, "plan_grasps", take)

    def _run(self) -> None:
        while not self._is_closed:
            has_served = self.requests.serve_next()
            self._inputs.wait(0 if has_served else _CHECK_S if self.requests.is_waiting else None)

    def _take_message(self, raw: bytes) -> None:
        def respond(key: str, reply: Reply) -> None:
            self._replies.publish(KeyValue(key=key, value=self._as_json(reply)))

        try:
            message = self._decoder.deserialise(raw, REQUESTS["request"].type_name)
        except EvsegError as error:
            respond("", Reply({"error": f"{error}: its text must be UTF-8"}))
            return
        if len(message.key) > MAX_TEXT:
            refusal = Reply({"error": f"a key may have up to {MAX_TEXT} characters"})
            respond(message.key[:MAX_TEXT], refusal)
        else:
            self._take(message.value, partial(respond, message.key))

    def _take_trigger(self, verb: str, _: Any, send: Callable[[Any], None]) -> None:
        def respond(reply: Reply) -> None:
            answer = reply.answer
            success = answer.state is State.READY if answer else "error" not in reply.values
            send(Trigger.Response(success=success, message=self._as_json(reply)))

        self._take(verb, respond)

    def _take(self, text: str, respond: Callable[[Reply], None]) -> None:
        def publish_and_respond(reply: Reply) -> None:
            if answer := reply.answer:
                head = header(reply.stamp_ns, self._frame)
                self._offers.publish_if_subscribed(partial(offers_message, head, answer.offers))
                if answer.advice:
                    self._advice.publish_if_subscribed(partial(advice_message, head, answer.advice))
            respond(reply)

        try:
            request = parse_request(text)
        except EvsegError as error:
            respond(Reply({"error": str(error)}))
        else:
            self.requests.take(request, publish_and_respond)

    def _as_json(self, reply: Reply) -> str:
        values = reply.values
        if reply.answer:
            where = {"frame": self._frame, "stamp_ns": reply.stamp_ns}
            values = answer_to_json(reply.answer) | where
        return json.dumps(values, default=np.generic.item)
