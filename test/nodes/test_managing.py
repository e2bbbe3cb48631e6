"""Tests the nodes' lifecycles and parameters."""

import pytest

from support.optional import require

require("rclpy")
require("vision_msgs")
require("event_camera_msgs")

from lifecycle_msgs.msg import Transition
from rclpy.parameter import Parameter

from evseg_ros.resources import SEGNET_MODEL, shipped_file
from support.graph import DIAGNOSTICS, pixels, values, warnings
from support.streams import CLIP

NODES = "synchronizer", "inference"
CONFIGURE, CLEAN_UP, ACTIVATE, DEACTIVATE = 1, 2, 3, 4


def change(graph, node, transition):
    kind = "lifecycle_msgs/srv/ChangeState"
    reply = graph.call(f"/evseg/{node}/change_state", kind, transition=Transition(id=transition))
    return reply.success


def set_parameter(graph, node, name, value):
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    kind = "rcl_interfaces/srv/SetParameters"
    return graph.call(f"/evseg/{node}/set_parameters", kind, parameters=parameters).results[0]


def wait_for_ids(graph, masks, condition=bool):
    masks.clear()
    graph.wait_until(lambda: masks and condition(set(pixels(masks[-1], "u2").ravel()[::3]) - {0}))


def test_nodes_wait_when_told_to_and_survive_ten_cycles(graph):
    masks, diagnostics = graph.listen("/evseg/masks"), graph.listen("/diagnostics", DIAGNOSTICS)
    graph.start(source=CLIP, autostart="false")
    graph.wait_until(
        lambda: "ros2 lifecycle set /evseg/inference configure" in warnings(diagnostics)
    )
    assert not masks
    assert not change(graph, "inference", ACTIVATE)
    assert all(change(graph, node, CONFIGURE) for node in NODES)
    for cycle in range(10):
        assert all(change(graph, node, ACTIVATE) for node in NODES[:: (-1) ** cycle])
        wait_for_ids(graph, masks)
        assert all(change(graph, node, DEACTIVATE) for node in NODES[:: (-1) ** cycle])
        if cycle % 3 == 0:
            assert all(change(graph, n, step) for step in (CLEAN_UP, CONFIGURE) for n in NODES)
    graph.wait_until(lambda: values(diagnostics, "/evseg/inference")["state"] == "inactive")
    masks.clear()
    graph.spin_for(0.3)
    assert not masks
    assert graph.interrupt() == 0
    assert "Traceback" not in graph.log


def test_a_failed_transition_says_why_and_can_be_tried_again(graph, tmp_path):
    graph.start(autostart="false", model=tmp_path / "late.onnx")
    assert not change(graph, "inference", CONFIGURE)
    graph.wait_until(lambda: "late.onnx: no such model file" in graph.log)
    (tmp_path / "late.onnx").symlink_to(shipped_file(SEGNET_MODEL))
    assert change(graph, "inference", CONFIGURE)


def test_thresholds_change_while_running_and_other_values_are_refused(graph):
    masks = graph.listen("/evseg/masks")
    graph.start(source=CLIP)
    wait_for_ids(graph, masks, lambda found: len(found) > 3)
    assert set_parameter(graph, "inference", "scene_threshold", 0).successful
    assert set_parameter(graph, "inference", "max_objects", 1).successful
    assert set_parameter(graph, "inference", "workspace_min", [-1, -1, 0]).successful
    assert set_parameter(graph, "synchronizer", "noise_filter", False).successful
    for name, value, reason in [
        ("score_threshold", 5.0, "score_threshold"),
        ("score_threshold", 5, "score_threshold"),
        ("max_objects", "many", "max_objects"),
        ("workspace_min", [0.0, 0.0], "workspace_min"),
        ("mode", "egmm", "read-only"),
        ("score_treshold", 0.5, "undeclared"),
    ]:
        result = set_parameter(graph, "inference", name, value)
        assert not result.successful
        assert reason in result.reason
    graph.spin_for(0.5)
    masks.clear()
    graph.wait_until(lambda: len(masks) > 30)
    assert max(len(set(pixels(mask, "u2").ravel())) for mask in masks[15:30]) == 2

    kind, names = "rcl_interfaces/srv/DescribeParameters", ["score_threshold", "threads"]
    score, threads = graph.call(
        "/evseg/inference/describe_parameters", kind, names=names
    ).descriptors
    assert score.description
    assert (score.floating_point_range[0].to_value, score.read_only) == (1, False)
    assert (threads.integer_range[0].from_value, threads.read_only) == (1, True)


def test_a_parameter_file_from_windows_works(graph, tmp_path):
    text = f"/**:\n  ros__parameters:\n    source: {CLIP}\n"
    text += "    time_offset: 1\n    camera_frame: wrist\n"
    (path := tmp_path / "mine.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    masks = graph.listen("/evseg/masks")
    graph.start("--params-file", path)
    graph.wait_until(lambda: masks)
    assert masks[0].header.frame_id == "wrist"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "/**:\n  ros__parameters:\n    threads: 1\n    tool_offset: 0,1\n",
            "line 4: setting tool",
        ),
        ("/**:\n  ros__parameters:\n    workspace_min: [0, -0.5, 0.1]\n", "line 3: write"),
        ("/**:\n  ros__parameters:\n\tthreads: 1\n", "line 3"),
        ("threads: 1\n", "line 1"),
        ("inference:\n  ros__parameters:\n    max_opening: 0.05\n", "line 2: no node is named"),
    ],
)
def test_a_mistake_in_a_parameter_file_is_named_by_its_line(graph, tmp_path, text, said):
    (path := tmp_path / "mine.yaml").write_text(text)
    graph.start("--params-file", path)
    assert graph.process.wait(40) == 1
    assert said in graph.log
    assert "Traceback" not in graph.log
