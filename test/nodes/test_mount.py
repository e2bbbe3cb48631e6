"""Tests how the mount in a rig file is published on `/tf_static`."""

from dataclasses import replace

import pytest

from support.optional import require

require("rclpy")
require("tf2_msgs")

from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from evseg_ros.offline.calibration.rig_files import parameter_file
from evseg_ros.sensor.poses import Transform
from support.blocks import MOUNT, RIG
from support.graph import DIAGNOSTICS, warnings
from support.streams import CLIP
from support.wire import DRIVERS

LINK = Transform.from_matrix("tool0", "event_camera", MOUNT)


def start(graph, tmp_path):
    (tmp_path / "rig.yaml").write_text(parameter_file(RIG | {"source": CLIP}, ""))
    graph.start("--params-file", str(tmp_path / "rig.yaml"))
    return graph.listen("/diagnostics", DIAGNOSTICS)


def publish(graph, link):
    topic, kind, raw = DRIVERS["libcaer"].message(link)
    graph.publisher(topic, kind, latched=True).publish(raw)


def test_it_is_published_until_another_link_comes_and_a_disagreement_is_said(graph, tmp_path):
    diagnostics, heard = start(graph, tmp_path), []
    graph.wait_until(lambda: "published tool0 to event_camera on /tf_static" in graph.log)
    latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    graph.node.create_subscription(TFMessage, "/tf_static", heard.append, latched)
    graph.wait_until(lambda: heard)
    (link,) = heard[0].transforms
    shift, turn = link.transform.translation, link.transform.rotation
    assert (link.header.frame_id, link.child_frame_id) == ("tool0", "event_camera")
    assert (shift.x, shift.y, shift.z) == pytest.approx(LINK.position)
    assert (turn.x, turn.y, turn.z, turn.w) == pytest.approx(LINK.orientation)
    graph.spin_for(1.5)
    assert graph.node.count_publishers("/tf_static") == 1
    assert "disagree" not in warnings(diagnostics)

    publish(graph, replace(LINK, position=(0.05, 0.01, 0.02)))
    graph.wait_until(lambda: "by 10.0 mm" in warnings(diagnostics) and "disagree" in graph.log)
    graph.wait_until(lambda: graph.node.count_publishers("/tf_static") == 1)


def test_a_link_that_tf_has_is_left_alone(graph, tmp_path):
    publish(graph, replace(LINK, position=(0.05, 0.0005, 0.02)))
    diagnostics = start(graph, tmp_path)
    graph.wait_until(lambda: "subscribed to /tf_static" in graph.log)
    graph.spin_for(7)
    assert "published" not in graph.log
    assert "disagree" not in warnings(diagnostics)
