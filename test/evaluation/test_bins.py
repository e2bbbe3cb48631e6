"""The pick loop in the simulated cell. It renders, so each test has a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from support.optional import require, require_renderer

require_renderer()
trimesh = require("trimesh")


def run(*arguments):
    folder = Path(__file__).parent.parent
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def simulate(*arguments):
    return run("-m", "evseg_ros", "simulate", "--picks", *map(str, arguments))


@pytest.fixture
def cubes(tmp_path):
    """A part as CAD programs save it, in millimetres."""
    (tmp_path / "meshes").mkdir()
    trimesh.creation.box((40, 40, 40)).export(tmp_path / "meshes" / "cube.stl")
    return tmp_path


def test_the_judge_sees_misses_bumps_and_seals(cubes):
    code = "import sys, support.bins as checks; checks.check_the_judge_and_the_cup(sys.argv[1])"
    done = run("-c", code, str(cubes))
    assert done.returncode == 0, done.stderr


def test_a_users_parts_are_taken_out_and_filmed_whatever_their_real_rig(cubes):
    config, out = cubes / "rig.yaml", cubes / "out"
    config.write_text("mount_frame: flange\nmount_position: [0.3, 0, 0]\nsim_seed: 2\n")
    done = simulate("--out", out, "--assets", cubes, "--objects", 2, "--config", config)
    assert done.returncode == 0, done.stderr
    figures = json.loads((out / "picks.json").read_text())
    for row in (figures["evseg"], figures["oracle"]):
        assert (row["objects"], row["objects_removed"], row["table_or_wall_hits"]) == (2, 1, 0)
    assert cv2.VideoCapture(str(out / "picks.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) > 50
    assert "picks.mp4 exists" in simulate("--out", out).stderr


def test_parts_that_do_not_fit_the_bin_are_refused(cubes):
    (config := cubes / "bin.yaml").write_text("sim_bin: [0.03, 0.03, 0.02]\n")
    done = simulate("--out", cubes / "out", "--assets", cubes, "--config", config)
    assert "sim_bin" in done.stderr
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
