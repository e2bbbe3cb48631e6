"""Tests grasps in metres over real DDS."""

import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from support.optional import require

require("rclpy")
require("tf2_msgs")
require("visualization_msgs")

from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose

from evseg_ros.cli.main import main
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.windows.synchronizer import Synchronizer
from support.blocks import PAIR, received_us, robot_stream
from support.graph import stamp_ns
from support.streams import ROOT, read_results
from support.wire import DRIVERS, write_bag

DRIVER = replace(DRIVERS["libcaer"], frame_id="")
GRASPS = "vision_msgs/msg/Detection3DArray"


def xyz(point):
    return [point.x, point.y, point.z]


def test_live_grasps_are_those_of_the_bag(graph, tmp_path):
    bag = write_bag(tmp_path / "bag", DRIVER, robot_stream(), received_us=received_us)
    main(["run", str(bag), "--out", str(tmp_path)])
    lines, _ = read_results(tmp_path / "bag")

    messages = [DRIVER.message(item) for item in robot_stream()]
    latched = ("/tf_static", "/event_camera/camera_info")
    publishers = {
        topic: graph.publisher(topic, kind, latched=topic in latched)
        for topic, kind in {message[:2] for message in messages}
    }
    # The latched messages are published only once, before the node starts.
    for topic, _, raw in messages:
        if topic in latched:
            publishers[topic].publish(raw)
    masks, grasps = graph.listen("/evseg/masks"), graph.listen("/evseg/grasps", GRASPS)
    best = graph.listen("/evseg/best_grasp", "geometry_msgs/msg/PoseStamped")
    markers = graph.listen("/evseg/markers", "visualization_msgs/msg/MarkerArray")
    clouds = graph.listen("/evseg/points", "sensor_msgs/msg/PointCloud2")
    diagnostics = graph.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")
    clock = graph.publisher("/clock", "rosgraph_msgs/msg/Clock")
    graph.start(use_sim_time="true", tool_offset=0.1)
    graph.wait_until(lambda: all(p.get_subscription_count() for p in [clock, *publishers.values()]))
    graph.spin_for(0.5)

    mirror, due = Synchronizer(live=True), 0
    for item, (topic, _, raw) in zip(robot_stream(), messages, strict=True):
        if isinstance(item, EventBatch | Frame):
            clock.publish(Clock(clock=Time(nanoseconds=1000 * received_us(item)).to_msg()))
            graph.spin_for(0.03)
            due += len(list(mirror.push(item)))
        if topic not in latched:
            publishers[topic].publish(raw)
        graph.wait_until(lambda due=due: len(masks) >= due)
    graph.wait_until(lambda: len(grasps) > 40 and len(markers) > 40)

    live = grasps[40]
    offline = {str(described["id"]): described["grasp"] for described in lines[40]["objects"]}
    assert (stamp_ns(live), live.header.frame_id) == (stamp_ns(masks[40]), "base_link")
    assert {detection.id for detection in live.detections} == offline.keys() != set()
    for detection in live.detections:
        expected, (result,) = offline[detection.id], detection.results
        assert xyz(detection.bbox.center.position) == pytest.approx(expected["position"], abs=0.003)
        link = np.add(xyz(detection.bbox.center.position), (0, 0, 0.1))
        assert xyz(result.pose.pose.position) == pytest.approx(link)
        assert detection.bbox.size.y == pytest.approx(expected["width"], abs=0.002)
        assert result.hypothesis.class_id == "triangulation"
        assert np.linalg.eigvalsh(result.pose.covariance.reshape(6, 6)).min() > 0
    offered = {stamp_ns(message): message.pose for message in best}
    assert offered[stamp_ns(live)] == live.detections[0].results[0].pose.pose
    assert min(offered) > stamp_ns(grasps[5])
    kinds = Counter(marker.ns for marker in markers[40].markers)
    assert kinds == {"": 1, "table": 1} | dict.fromkeys(
        ("fingers", "labels", "shapes"), len(offline)
    )
    assert clouds[-1].header.frame_id == "base_link"
    assert [field.name for field in clouds[-1].fields] == ["x", "y", "z", "sigma"]
    heights = np.frombuffer(clouds[-1].data, "<f4").reshape(clouds[-1].width, 4)[:, 2]
    assert np.percentile(heights, 90) == pytest.approx(PAIR[2].height, abs=0.005)
    assert "/evseg/inference: grasps" in {s.name for array in diagnostics for s in array.status}


def test_the_example_takes_only_a_grasp_that_is_fresh(graph):
    def detection(name, stamp):
        message = Detection3D(id=name, results=[ObjectHypothesisWithPose()])
        message.header.stamp, message.results[0].hypothesis.score = stamp.to_msg(), 0.9
        return message

    publisher = graph.publisher("/evseg/grasps", GRASPS)
    before = graph.node.get_clock().now()
    command = [sys.executable, str(ROOT / "examples" / "wait_for_grasp.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as example:
        while example.poll() is None:
            now = graph.node.get_clock().now()
            late = [detection("late", before)]
            for stamp, detections in (
                (before, late),
                (now, [detection("held", before), detection("fresh", now)]),
            ):
                grasps = Detection3DArray(detections=detections)
                grasps.header.stamp = stamp.to_msg()
                publisher.publish(grasps)
                time.sleep(0.02)
        assert example.stdout.read().startswith("object fresh at")
