"""Tests nodes in separate processes, two cameras side by side, and a camera without a driver."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from support.optional import require

require("rclpy")
require("vision_msgs")
require("event_camera_msgs")

from evseg_ros.pipeline import Pipeline
from evseg_ros.resources import DEMO_CLIP, shipped_file
from support.blocks import received_us, robot_stream
from support.graph import DIAGNOSTICS, connect, pixels, play, values, warnings
from support.streams import demo_start, same_but_for_ids
from support.tabletop import Tabletop, filmed, moving
from support.wire import DRIVERS, write_bag

LIBCAER = DRIVERS["libcaer"]


def test_nodes_apart_give_the_same_masks_and_outlive_each_other(graph):
    masks, diagnostics = graph.listen("/evseg/masks"), graph.listen("/diagnostics", DIAGNOSTICS)
    graph.start(nodes="inference", use_sim_time="true")
    expected = [result.masks for result in Pipeline().run(demo_start())]
    for lap in range(2):
        diagnostics.clear()
        graph.wait_until(lambda: "launch nodes:=synchronizer" in warnings(diagnostics))
        diagnostics.clear()
        graph.start(nodes="synchronizer", use_sim_time="true")
        publishers = connect(graph, LIBCAER)
        # The inference node reports this once it has discovered this lap's synchronizer.
        graph.wait_until(lambda: "no windows come" in warnings(diagnostics))
        graph.spin_for(0.5)
        masks.clear()
        play(graph, publishers, LIBCAER, demo_start(), masks)
        assert len(masks) >= 10
        is_same = same_but_for_ids if lap else np.array_equal
        assert all(is_same(pixels(a, np.uint16), b) for a, b in zip(masks, expected, strict=False))
        assert graph.interrupt() == 0
        for publisher in publishers.values():
            graph.node.destroy_publisher(publisher)
    diagnostics.clear()
    graph.wait_until(lambda: values(diagnostics, "/evseg/inference"))
    counts = values(diagnostics, "/evseg/inference")
    assert counts["windows_lost"] == counts["windows_dropped"] == "0"


def test_a_replays_calibration_and_tf_reach_a_remote_inference_node(graph, tmp_path):
    driver = replace(LIBCAER, frame_id="")
    bag = write_bag(tmp_path / "bag", driver, robot_stream(), received_us=received_us)
    best = graph.listen("/evseg/best_grasp", "geometry_msgs/msg/PoseStamped")
    graph.start(nodes="inference")
    graph.start(nodes="synchronizer", source=bag)
    graph.wait_until(lambda: best)
    assert abs(best[0].pose.position.x) == pytest.approx(0.125, abs=0.02)


def test_two_cameras_keep_to_themselves(graph):
    scenes = {"left": demo_start(), "right": filmed(Tabletop([moving(90, 90, 2)]), 12)}
    masks = {side: graph.listen(f"/{side}/masks") for side in scenes}
    for side in scenes:
        graph.start("-r", f"__ns:=/{side}", events_topic=f"/{side}_eye/events", use_sim_time="true")
    for side, items in scenes.items():
        topics = {"events_topic": f"/{side}_eye/events", "frames_topic": f"/{side}_eye/image_raw"}
        driver = replace(LIBCAER, frame_id=side, **topics)
        play(graph, connect(graph, driver), driver, items, masks[side])
    for side, items in scenes.items():
        assert len(masks[side]) >= 10
        for mask, result in zip(masks[side], Pipeline().run(items), strict=False):
            assert np.array_equal(pixels(mask, np.uint16), result.masks)
            assert mask.header.frame_id == side


def test_source_camera_reports_an_absent_camera_and_takes_it_up_again(graph, tmp_path):
    """A recording stands in for the camera, which is unplugged as it ends."""
    masks, diagnostics = graph.listen("/evseg/masks"), graph.listen("/diagnostics", DIAGNOSTICS)
    plugged_in = tmp_path / "camera.aedat4"
    program = f"""
import os, sys, dv_processing as dv, evseg_ros.nodes.camera as node
from evseg_ros.nodes.main import main
from evseg_ros.errors import EvsegError

def open_davis(*_):
    if not os.path.exists("{plugged_in}"):
        raise EvsegError("no DAVIS camera is on USB")
    return dv.io.MonoCameraRecording("{plugged_in}")

node.open_davis = open_davis
sys.exit(main())
"""
    graph.start(program=(sys.executable, "-c", program), source="camera")
    graph.wait_until(lambda: "no DAVIS camera is on USB" in warnings(diagnostics))
    plugged_in.symlink_to(shipped_file(DEMO_CLIP))
    graph.wait_until(
        lambda: int(values(diagnostics, "/evseg/synchronizer")["camera_connections"]) > 1
    )
    graph.wait_until(lambda: any(any(mask.data) for mask in masks))
    assert int(values(diagnostics, "/evseg/synchronizer")["frames"]) > 40
    assert graph.interrupt() == 0
