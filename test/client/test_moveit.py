"""The MoveIt arm and the action's gripper, against stand-in servers."""

import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from support.optional import require

require("rclpy")
require("moveit_msgs")
require("control_msgs")

import rclpy
from moveit_msgs.msg import MoveItErrorCodes as Codes

from evseg_ros.client.gripper import ActionGripper
from evseg_ros.client.moveit import Limits, MoveItArm
from evseg_ros.errors import EvsegError
from evseg_ros.picking.answers import Offer
from evseg_ros.picking.interfaces import MotionError
from evseg_ros.picking.loop import Station, pick
from evseg_ros.picking.paths import scan_path
from evseg_ros.ros.poses import pose_matrix
from evseg_ros.sensor.poses import Transform
from support.blocks import MOUNT, looking_down
from support.graph import Graph
from support.move_group import CLOSED_RAD, GRIPPER, MoveGroupStandIn
from support.streams import ROOT
from support.wire import DRIVERS

OFFER = Offer("jaws-1-1", 1, "", "jaws", looking_down(0.1, 0, 0.2), 0.06, 0.04, 0.9, 0.15)
LINKS = {"jaws": "tool0"}


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    rclpy.init()
    graph, servers = Graph(tmp_path_factory.mktemp("moveit") / "node.log"), MoveGroupStandIn()
    link = Transform.from_matrix("tool0", "event_camera", MOUNT)
    topic, kind, raw = DRIVERS["libcaer"].message(link)
    graph.publisher(topic, kind, latched=True).publish(raw)
    try:
        arm = MoveItArm("manipulator", LINKS)
        jaws = ActionGripper(GRIPPER, {0: CLOSED_RAD, 0.085: 0}, max_effort=40)
        yield graph, servers, Station(arm, {"jaws": jaws}, looking_down(0), looking_down(0.5))
    finally:
        servers.close()
        graph.close()
        rclpy.shutdown()


@pytest.fixture
def servers(robot):
    robot[1].reset()
    robot[2].arm.reset()
    return robot[1]


@pytest.fixture
def station(robot, servers):
    return robot[2]


def test_a_pick_plans_each_move_before_it_makes_it(servers, station):
    servers.stalls_at = 0.4
    assert pick(OFFER, station) is True
    assert " ".join(servers.kinds) == (
        "plan execute grip path execute grip path execute grip plan execute grip grip"
    )
    goal, _, opening, path, descent = (request for _, request in servers.calls[:5])
    assert goal.planning_options.plan_only
    (constraints,) = goal.request.goal_constraints
    (place,), (turn,) = constraints.position_constraints, constraints.orientation_constraints
    assert (place.link_name, place.header.frame_id) == ("tool0", "base_link")
    wanted = place.constraint_region.primitive_poses[0]
    wanted.orientation = turn.orientation
    np.testing.assert_allclose(pose_matrix(wanted), OFFER.pregrasp, atol=1e-9)
    np.testing.assert_allclose(pose_matrix(path.waypoints[0]), OFFER.pose, atol=1e-9)
    assert opening.command.position == pytest.approx(CLOSED_RAD * (1 - 0.06 / 0.085))
    end = descent.trajectory.joint_trajectory.points[-1]
    assert end.time_from_start.sec + end.time_from_start.nanosec / 1e9 == pytest.approx(1.5)
    assert (end.velocities[0], end.accelerations[0]) == pytest.approx((1 / 15, 1 / 225))


def test_a_scan_moves_the_link_so_that_the_camera_follows_the_poses(servers, station):
    poses = scan_path(station.overview, station.heights_m)
    station.arm.scan(poses)
    followed = [pose_matrix(pose) @ MOUNT for pose in servers.calls[2][1].waypoints]
    np.testing.assert_allclose(followed, poses[1:], atol=1e-9)
    servers.fraction = 0.9
    with pytest.raises(MotionError, match="whole scan"):
        station.arm.scan(poses)


@pytest.mark.parametrize(
    ("fault", "calls"),
    [
        ({"plan_code": Codes.NO_IK_SOLUTION}, "plan"),
        ({"fraction": 0.98}, "plan execute grip path"),
    ],
)
def test_a_grasp_out_of_reach_is_passed_over(servers, station, fault, calls):
    vars(servers).update(fault)
    assert pick(OFFER, station) is None
    assert " ".join(servers.kinds) == calls


@pytest.mark.parametrize(
    ("fault", "said", "calls"),
    [
        ({"plan_code": Codes.START_STATE_IN_COLLISION}, "START_STATE_IN_COLLISION", "plan"),
        ({"execution_code": Codes.CONTROL_FAILED}, "CONTROL_FAILED", "plan execute"),
        ({"path_code": Codes.INVALID_GROUP_NAME}, "GROUP_NAME", "plan execute grip path"),
        ({"rejects": True}, "rejected", ""),
    ],
)
def test_nothing_moves_after_a_failure(servers, station, fault, said, calls):
    vars(servers).update(fault)
    with pytest.raises(MotionError, match=said):
        pick(OFFER, station)
    assert " ".join(servers.kinds) == calls
    servers.reset()
    with pytest.raises(MotionError, match="stays still"):
        station.arm.move_straight(OFFER.pose, "jaws")
    assert not servers.calls


def test_a_move_that_does_not_end_is_stopped(robot, servers):
    arm, servers.hangs = MoveItArm("manipulator", LINKS, limits=Limits(overdue_s=0.3)), True
    with pytest.raises(MotionError, match="execute_trajectory has not ended"):
        arm.move_to(OFFER.pose, "jaws")
    robot[0].wait_until(lambda: sorted(servers.events) == ["cancelled", "stop"])
    arm.close()


def test_the_gripper_tells_a_miss_from_a_fault(servers, station):
    assert pick(OFFER, station) is False
    for fault, offer in (
        ({"is_gripper_broken": True}, OFFER),
        ({"stalls_at": 0.1}, OFFER),
        ({}, replace(OFFER, opening=0.1)),
    ):
        servers.reset()
        vars(servers).update(fault)
        with pytest.raises(MotionError, match=r"gripper|jaws"):
            pick(offer, station)
        assert "path" not in servers.kinds


def test_a_missing_server_or_a_bad_limit_is_named(robot):
    with pytest.raises(EvsegError, match="move_action"):
        MoveItArm("manipulator", LINKS, namespace="/absent", timeout_s=0.1)
    with pytest.raises(EvsegError, match="scaling"):
        Limits(scaling=0)


def test_the_example_stops_at_a_failed_move_and_at_ctrl_c(robot, servers):
    robot[0].start(source="demo", large_model="none")
    servers.execution_code = Codes.CONTROL_FAILED
    command = sys.executable, ROOT / "examples" / "empty_bin_with_moveit.py"
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 1
    assert "stopped: the move was cut short" in done.stderr
    assert servers.kinds == ["plan", "execute"]

    servers.reset()
    servers.hangs = True
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as example:
        try:
            robot[0].wait_until(lambda: "execute" in servers.kinds)
        finally:
            example.send_signal(signal.SIGINT)
    robot[0].wait_until(lambda: sorted(servers.events) == ["cancelled", "stop"])
    assert servers.kinds == ["plan", "execute"]
