"""The simulated cell over real DDS."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from support.optional import require, require_renderer

require("rclpy")
require("event_camera_msgs")
require_renderer()

from geometry_msgs.msg import PoseArray, PoseStamped
from std_msgs.msg import Bool, Float64, Header, String

from evseg_ros.client.cell import CellArm
from evseg_ros.offline.cell import pacing
from evseg_ros.picking.interfaces import MotionError
from evseg_ros.ros.poses import pose_message
from support.blocks import looking_down
from support.streams import ROOT

CELL = sys.executable, "-m", "evseg_ros.offline.cell.main"
PARAMETERS = """/**:
  ros__parameters: {source: sim, large_model: none}
/evseg/synchronizer:
  ros__parameters: {sim_objects: 1}
/evseg/inference:
  ros__parameters: {tool_offset: 0.1}
"""


def test_the_example_empties_a_bin(graph, tmp_path):
    (path := tmp_path / "cell.yaml").write_text(PARAMETERS)
    graph.start("--params-file", path)
    graph.start("--params-file", path, program=CELL)
    command = sys.executable, ROOT / "examples" / "empty_simulated_bin.py"
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr + graph.log
    assert done.stdout.startswith("empty: ")
    assert "objects left: 0, table or wall hits: 0" in done.stdout
    assert "has 1 objects" in graph.log
    assert graph.interrupt() == 0
    assert "Traceback" not in graph.log


def test_bad_commands_are_refused_and_a_crash_is_counted(graph):
    def goal(pose, frame="base_link"):
        return PoseStamped(header=Header(frame_id=frame), pose=pose_message(pose))

    unturned = goal(looking_down(0))
    unturned.pose.orientation.x = 0.0
    graph.start(program=CELL, sim_objects=0)
    with closing(CellArm()) as arm:
        for name, message, said in (
            ("move_to", goal(looking_down(np.nan)), "not finite"),
            ("move_to", goal(looking_down(0), "map"), "must be base_link, not 'map'"),
            ("move_straight", goal(looking_down(300)), "in metres"),
            ("move_straight", goal(np.eye(4)), "must point down"),
            ("move_straight", unturned, "unit quaternion"),
            ("scan", PoseArray(), "needs 1 to"),
            ("jaws", Float64(data=np.nan), "open by 0 to 0.085"),
            ("suction", Bool(data=True), "carries jaws"),
            ("tool", String(data="suction"), "see the setting gripper"),
        ):
            with pytest.raises(MotionError, match=f"cell/{name} refused: .*{said}"):
                arm.command(name, message)
        assert (arm.state()["motion"], arm.state()["fixture_hits"]) == ("arrived", 0)
        with pytest.raises(MotionError, match="run into something"):
            arm.move_straight(looking_down(0, z=-0.02), "jaws")
        assert arm.state()["fixture_hits"] > 0


def test_the_cell_waits_for_real_time_and_for_perception_that_runs(monkeypatch):
    class Time:
        now_s = 0.0

        @classmethod
        def monotonic(cls):
            return cls.now_s

    monkeypatch.setattr(pacing, "time", Time)
    pace = pacing.Pacing()
    pace.note_window()
    assert pace.wait_s(10**9) == pytest.approx(0.025)
    pace.note_result(9 * 10**8)
    Time.now_s = 1.0
    assert pace.wait_s(10**9) > 0
    assert pace.wait_s(95 * 10**7) == 0
    Time.now_s = 60.0
    assert pace.wait_s(10**9) == 0
