"""Tests the real launch command, wherever ROS 2's `launch` and this package are installed."""

import shutil

import pytest

from support.streams import CLIP

pytest.importorskip("launch_ros", reason="ROS 2's launch is not installed")
if not shutil.which("ros2"):
    pytest.skip("the ros2 command is not installed", allow_module_level=True)


def test_launch_publishes_masks_with_the_parameter_file(graph, tmp_path):
    parameters = tmp_path / "parameters.yaml"
    parameters.write_text(
        f"/**:\n  ros__parameters:\n    camera_frame: wrist\n    source: {CLIP}\n"
    )
    masks = graph.listen("/left/masks")
    graph.run(
        *("ros2", "launch", "--noninteractive", "evseg_ros", "grasp_seg.launch.py"),
        *(
            "namespace:=left",
            f"params_file:={parameters}",
            "mode:=segnet",
            "camera_serial:=00000499",
        ),
    )
    graph.wait_until(lambda: any(any(mask.data) for mask in masks))
    assert masks[0].header.frame_id == "wrist"
    assert graph.interrupt() == 0
    assert "Traceback" not in graph.log
