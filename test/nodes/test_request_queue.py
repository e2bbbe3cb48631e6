"""Tests which result a request may be answered from. These tests need no ROS."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.grasping.situation import Situation
from evseg_ros.nodes import request_queue
from evseg_ros.nodes.request_queue import MAX_WAITING, WAIT_NS, RequestQueue
from evseg_ros.nodes.requests import Request, parse_request
from evseg_ros.output.replies import answer_from_json, answer_to_json
from evseg_ros.picking.answers import Answer, ScanAdvice, State
from evseg_ros.pipeline import GraspStage
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from evseg_ros.source_settings import for_source
from support.blocks import PAIR, World, arc


@cache
def settled():
    return World(lambda _: PAIR, arc, dots=True).locate(48)[-1]


class Node:
    """A stand-in for the node, whose ROS clock and real clock are both moved by hand."""

    def __init__(self, monkeypatch):
        self.ros_ns, self.real_s, self.replies = 10**12, 100.0, []
        monkeypatch.setattr(request_queue, "time", self)
        self.requests = RequestQueue(Settings(), lambda: self.ros_ns)
        self.requests.activate(GraspStage(Settings(), Rig()))

    def monotonic(self):
        return self.real_s

    def send(self, text):
        self.requests.take(parse_request(text), self.replies.append)
        self.requests.serve_next()

    def wait(self, ros_ns=25 * 10**6, real_s=0.025, result=None, age_ns=0):
        self.ros_ns, self.real_s = self.ros_ns + ros_ns, self.real_s + real_s
        if result:
            self.requests.note(result, self.ros_ns - age_ns)
        self.requests.serve_next()


@pytest.fixture
def node(monkeypatch):
    return Node(monkeypatch)


def test_a_request_waits_for_a_settled_window_that_ended_after_it(node):
    node.wait(result=settled())
    node.wait(0, 0.001)
    node.send("ask")
    node.wait(result=settled(), age_ns=10**8)
    node.wait(result=replace(settled(), situation=Situation()))
    assert not node.replies
    node.wait(result=settled())
    (reply,) = node.replies
    assert (reply.answer.state, reply.stamp_ns) == (State.READY, node.ros_ns)

    copy = answer_from_json(json.loads(json.dumps(answer_to_json(reply.answer), default=float)))
    for sent, read in zip(reply.answer.offers, copy.offers, strict=True):
        assert replace(sent, pose=None) == replace(read, pose=None)
        np.testing.assert_allclose(read.pose, sent.pose, atol=1e-6)


def test_a_result_from_before_the_scan_started_is_not_used(node):
    node.send("start_scan")
    node.send("ask")
    node.wait(result=settled())
    assert len(node.replies) == 1
    node.wait(result=replace(settled(), situation=settled().situation._replace(scan=1)))
    assert node.replies[1].answer.state is State.READY


@pytest.mark.parametrize(("ros_ns", "real_s"), [(WAIT_NS + 1, 2.0), (0, 11.0)])
def test_stopped_windows_are_a_fault_even_if_the_clock_stops_too(node, ros_ns, real_s):
    node.wait(result=settled())
    node.send("start_scan")
    node.send("ask")
    node.send("is_gone jaws-1-1")
    node.wait(ros_ns, real_s)
    node.wait(0, 0)
    _, asked, checked = node.replies
    assert (asked.answer.state, asked.answer.offers) == (State.FAULT, ())
    assert "no windows" in asked.answer.reason
    assert checked.values["is_gone"] is None


def test_a_camera_that_goes_on_moving_is_unsettled_once_the_time_is_up(node):
    node.send("ask")
    node.wait(WAIT_NS + 1, 2, replace(settled(), situation=Situation()))
    assert node.replies[0].answer.state is State.UNSETTLED


def test_every_request_of_a_flood_gets_a_reply(node):
    for _ in range(MAX_WAITING + 1):
        node.send("ask")
    assert "waiting already" in node.replies.pop().answer.reason
    node.requests.deactivate()
    while node.requests.serve_next():
        pass
    assert ["not active" in reply.answer.reason for reply in node.replies] == [True] * MAX_WAITING


def test_advice_survives_json():
    advice = ScanAdvice(np.array([0.1, 0.2, 0.3]), np.array([0, 1.0, 0]), is_close_up=True)
    copy = answer_from_json(
        json.loads(json.dumps(answer_to_json(Answer(State.SCAN, "", (), advice))))
    )
    np.testing.assert_equal(copy.advice, advice)


@pytest.mark.parametrize(
    ("text", "object_id", "class_name"),
    [
        (" ask \n", 0, ""),
        ("ask 12", 12, ""),
        ("ask tea cup", 0, "tea cup"),
        ("ask 3mm_nut", 0, "3mm_nut"),
        ("ask  class 4711", 0, "4711"),
        ("ask 3 class cup", 3, "cup"),
    ],
)
def test_a_target_is_an_id_or_a_class(text, object_id, class_name):
    assert parse_request(text) == Request("ask", "", object_id, class_name)


@pytest.mark.parametrize(
    "text", ["", "pick", "failed", "start_scan 2", "ask 0", "ask a\nb", "a" * 999]
)
def test_other_text_is_refused(text):
    with pytest.raises(EvsegError, match=r"request|background"):
        parse_request(text)


def test_the_simulated_cell_keeps_the_gripper_but_not_the_real_cameras_settings():
    given = Settings(source="sim", max_opening=0.05, mount_frame="wrist", sim_bin=[0.2, 0.2, 0.1])
    notices = []
    settings = for_source(given, notices.append)
    assert (settings.max_opening, settings.mount_frame) == (0.05, "")
    assert settings.workspace_max[:2] == [0.1, 0.1]
    assert notices[0].endswith("ignores mount_frame")
