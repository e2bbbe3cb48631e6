"""Inputs from another simulator: one scan of three blocks, in the forms that users bring."""

import json

import numpy as np
import pytest

from evseg_ros.cli.main import main
from support.streams import read_results

BLOCKS = [(0.40, 0.08, 0.05), (0.50, -0.07, 0.08), (0.60, 0.06, 0.04)]


@pytest.fixture
def run(shared_data, tmp_path):
    def run(name, *arguments):
        path = shared_data / "cases" / name
        assert main(["run", str(path), "--out", str(tmp_path), *map(str, arguments)]) == 0
        summary = json.loads((tmp_path / path.stem / "summary.json").read_text())
        return read_results(tmp_path / path.stem)[0], summary

    return run


@pytest.mark.parametrize("name", ["camchain.yaml", "opencv.yaml", "calib.txt"])
def test_each_kind_of_calibration_gives_the_three_grasps(run, shared_data, tmp_path, name):
    (tmp_path / "config.yaml").write_text(f"calibration_file: {shared_data / 'cases' / name}")
    lines, _ = run("no_camera_info.bag", "--config", tmp_path / "config.yaml")
    grasps = [found["grasp"] for found in lines[-1]["objects"]]
    places = sorted((*grasp["position"][:2], grasp["top"]) for grasp in grasps if grasp["score"])
    assert np.abs(np.subtract(places, BLOCKS)).max() < 0.003


@pytest.mark.parametrize(
    ("name", "arguments", "has_frames", "said"),
    [
        ("renderer_topic.bag", (), False, "passed over /dvs_rendering"),
        ("stereo.bag", ("--events-topic", "/davis_left/events"), False, "passed over /davis_right"),
        ("jpeg_frames", (), True, ""),
        ("old_packet_name.bag", (), False, "no frames"),
        ("killed_recorder", (), True, "ends at 0."),
    ],
)
def test_each_gives_the_three_blocks(run, name, arguments, has_frames, said):
    lines, summary = run(name, *arguments)
    assert len(lines) >= 28
    assert np.median([len(line["objects"]) for line in lines]) == 3
    assert bool(summary["frames"]) == has_frames
    assert said in " ".join(summary["problems"]) if said else not summary["problems"]
