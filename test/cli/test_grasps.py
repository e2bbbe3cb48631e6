"""From a robot's bag to grasps in metres, with the shipped models."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from transforms3d.quaternions import quat2mat

from evseg_ros.cli.main import main
from evseg_ros.errors import EvsegError
from evseg_ros.files import write_image
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.settings import Settings
from support.blocks import HOST_US, PAIR, offered, received_us, robot_stream
from support.streams import demo_start, read_results
from support.wire import DRIVERS, write_bag


@pytest.mark.parametrize(("mode", "ros1"), [("segnet", False), ("egmm", True)])
def test_a_bag_on_two_clocks_gives_grasps(tmp_path, mode, ros1):
    driver = replace(DRIVERS["libcaer"], frame_id="", ros1=ros1)
    bag = write_bag(
        tmp_path / ("a.bag" if ros1 else "a"), driver, robot_stream(), received_us=received_us
    )
    assert main(["run", str(bag), "--out", str(tmp_path / "out"), "--mode", mode]) == 0
    lines, _ = read_results(tmp_path / "out" / "a")
    assert not any(each["grasp"] for each in lines[5]["objects"])
    assert all("move the camera" in each["reason"] for each in lines[5]["objects"])
    assert lines[5]["best"] is None
    assert lines[-1]["best"] in [each["id"] for each in lines[-1]["objects"] if not each["reason"]]
    grasps = sorted((each["grasp"] for each in lines[-1]["objects"]), key=lambda g: g["position"])
    for grasp, block in zip(grasps, PAIR.values(), strict=True):
        closing = quat2mat(np.roll(grasp["orientation"], 1))[:2, 1]
        assert (grasp["frame"], grasp["method"], grasp["age"]) == ("base_link", "triangulation", 0)
        assert block.is_gripped_at(*grasp["position"][:2])
        assert (grasp["top"], grasp["width"]) == pytest.approx(
            (block.height, block.width), abs=0.008
        )
        assert abs(closing @ (np.cos(block.yaw), np.sin(block.yaw))) > 0.99
    assert json.loads((tmp_path / "out/a/summary.json").read_text())["grasps_missing"] is None


@pytest.mark.parametrize(("tf_us", "said"), [(950_000, "a fresh grasp"), (50_000, "no grasp")])
def test_a_bag_whose_tf_ends_early_is_judged_as_a_whole(tmp_path, capsys, tf_us, said):
    items = [
        each
        for each in robot_stream()
        if not (isinstance(each, Transform) and received_us(each) > HOST_US + tf_us)
    ]
    driver = replace(DRIVERS["libcaer"], frame_id="")
    bag = write_bag(tmp_path / "a", driver, items, received_us=received_us)
    assert main(["run", str(bag), "--out", str(tmp_path / "out")]) == 0
    assert re.findall(r": ([a-z ]+) in metres", capsys.readouterr().out) == [said]
    assert "TF" in json.loads((tmp_path / "out/a/summary.json").read_text())["grasps_missing"]


def test_thin_parts_from_another_simulator_get_no_grasp(shared_data):
    results = list(Pipeline().run(read_recording(shared_data / "cases" / "thin_parts")))
    assert not offered(results)
    assert "too flat" in results[-1].missing


def test_the_gripper_is_not_an_object(tmp_path):
    *_, before = Pipeline().run(demo_start())
    gripper = before.masks == before.objects[0].id
    write_image(tmp_path / "gripper.png", gripper * np.uint8(255))
    *_, after = Pipeline(Settings(gripper_mask=str(tmp_path / "gripper.png"))).run(demo_start())
    assert not after.masks[gripper].any()
    assert [found.id for found in after.objects] == [found.id for found in before.objects[1:]]
    assert np.array_equal(after.masks, before.masks * ~gripper)

    write_image(tmp_path / "gripper.png", np.eye(DAVIS346.height, dtype=np.uint8))
    with pytest.raises(EvsegError, match="the mask is 260x260"):
        list(Pipeline(Settings(gripper_mask=str(tmp_path / "gripper.png"))).run(demo_start()))
