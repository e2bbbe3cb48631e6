"""Tests a planner's requests over real DDS, with the demo as the scene."""

import json
import time
from contextlib import closing

import pytest

from support.optional import require

require("rclpy")
require("std_srvs")
require("vision_msgs")

from diagnostic_msgs.msg import KeyValue
from lifecycle_msgs.msg import Transition
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import serialize_message
from tf2_msgs.msg import TFMessage

from evseg_ros.client.perceiver import RosPerceiver
from evseg_ros.errors import EvsegError
from evseg_ros.picking.answers import State

TEXT, TRIGGER = "diagnostic_msgs/msg/KeyValue", "std_srvs/srv/Trigger"
LATCHED = QoSProfile(depth=50, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def ask_until(state, ask):
    """Asks until the answer has this state, as a request may fall between two loops of the demo."""
    deadline = time.monotonic() + 40
    while (answer := ask()).state is not state:
        assert time.monotonic() < deadline, answer
    return answer


def test_a_client_asks_reports_and_checks(graph):
    published, links = graph.listen("/evseg/offers", "vision_msgs/msg/Detection3DArray"), []
    graph.node.create_subscription(TFMessage, "/tf_static", links.append, LATCHED)
    graph.start(source="demo", large_model="none")
    with closing(RosPerceiver()) as perceiver:
        assert (perceiver.frame, perceiver.tools) == ("base_link", ["jaws"])
        offers = ask_until(State.READY, perceiver.ask).offers
        best = offers[0]
        assert [o.score for o in offers] == sorted((o.score for o in offers), reverse=True)
        assert 0 < best.pose[2, 3] < 0.12 < best.pregrasp[2, 3]
        graph.wait_until(lambda: perceiver.is_gone(best.id) is False)

        def ask_by_id():
            found = ask_until(State.READY, perceiver.ask).offers[-1].object_id
            answer = perceiver.ask(found)
            assert {offer.object_id for offer in answer.offers} <= {found}
            return answer

        ask_until(State.READY, ask_by_id)
        assert "teapot" in ask_until(State.NOT_FOUND, lambda: perceiver.ask(0, "teapot")).reason
        perceiver.report_failure(best.id)
        with pytest.raises(EvsegError, match="'jaws-0-0' is not the id"):
            perceiver.report_failure("jaws-0-0")

        def ask_without_scanning():
            perceiver.start_scan()
            return perceiver.ask()

        assert ask_until(State.SCAN, ask_without_scanning).advice.target.shape == (3,)

        graph.wait_until(lambda: links and any(array.detections for array in published))
        assert links[0].transforms[0].header.frame_id == "base_link"
        typed = {found.id: found for array in published for found in array.detections}[best.id]
        assert typed.results[0].pose.pose.position.z == pytest.approx(best.pose[2, 3])
        assert typed.bbox.size.x == pytest.approx(best.opening)

        stop = Transition(id=Transition.TRANSITION_DEACTIVATE)
        graph.call(
            "/evseg/synchronizer/change_state", "lifecycle_msgs/srv/ChangeState", transition=stop
        )
        answer = perceiver.ask()
        assert (answer.state, answer.offers) == (State.FAULT, ())
    assert graph.interrupt() == 0
    assert "Traceback" not in graph.log


def test_an_inactive_node_and_bad_text_get_replies(graph):
    heard, requests = [], graph.publisher("/evseg/request", TEXT)
    graph.start(autostart="false")
    asked = graph.call("/evseg/ask", TRIGGER)
    assert (asked.success, json.loads(asked.message)["state"]) == (False, "fault")
    started = graph.call("/evseg/start_scan", TRIGGER)
    assert not started.success
    assert "not active" in started.message

    graph.wait_until(requests.get_subscription_count)
    requests.publish(KeyValue(key="a", value="pick it up"))
    requests.publish(KeyValue(key="b", value="ask 3"))
    requests.publish(serialize_message(KeyValue(key="c", value="ask ~")).replace(b"~", b"\xff"))
    graph.node.create_subscription(KeyValue, "/evseg/reply", heard.append, LATCHED)
    graph.wait_until(lambda: len(heard) == 3)
    replies = {message.key: json.loads(message.value) for message in heard}
    assert "is not a request: send ask" in replies["a"]["error"]
    assert "not active" in replies["b"]["reason"]
    assert "UTF-8" in replies[""]["error"]
    with pytest.raises(EvsegError, match=r"not active|nothing replies"):
        RosPerceiver(timeout_s=0)
