"""Tests which problems reach the log."""

from unittest.mock import Mock

import pytest

from support.optional import require

require("rclpy")

from rclpy.time import Time

from evseg_ros.health import Health, Problem
from evseg_ros.nodes import diagnostics


@pytest.mark.parametrize(
    ("checks", "logged"),
    [
        (["3 lost", "1,200 lost", "1,200 lost", "-0.5 lost", "-0.5 lost"], ["3 lost"]),
        (["absent", "starting", ""], ["absent"]),
        (["absent", "elsewhere", "elsewhere", "elsewhere"], ["absent", "elsewhere"]),
        (["absent", "mute", "mute", "absent", "absent", "mute", "mute"], ["absent", "mute"]),
        (["absent"] * 100, ["absent"]),
        (["absent", *[""] * 20, "absent"], ["absent"]),
        (["absent", *[""] * 40, "absent"], ["absent", "absent"]),
    ],
)
def test_each_cause_that_lasts_is_logged_once(monkeypatch, checks, logged):
    node, clock, health = Mock(), Mock(), Mock()
    node.get_fully_qualified_name.return_value = "/evseg/synchronizer"
    node.get_clock().now.return_value = Time()
    monkeypatch.setattr(diagnostics, "time", clock)
    diagnostics.Diagnostics(node, health)
    _, check = node.create_timer.call_args.args
    for second, text in enumerate(checks):
        clock.monotonic.return_value = second
        health.return_value = {"": Health([Problem("input", text)] if text else [], {})}
        check()
    assert [call.args[0] for call in node.get_logger().warning.call_args_list] == logged
