"""The service in MoveIt's terms."""

from types import SimpleNamespace

import pytest

from support.optional import require

require("rclpy")
require("moveit_msgs")

from moveit_msgs.msg import CollisionObject, MoveItErrorCodes

from evseg_ros.nodes import grasp_planning
from evseg_ros.nodes.request_queue import Reply
from evseg_ros.picking.answers import Answer, State


def test_the_service_gives_ranked_grasps_with_their_way_in_and_out(graph):
    def plan(target, code):
        def has_code():
            kind, wanted = "moveit_msgs/srv/GraspPlanning", CollisionObject(id=target)
            replies.append(graph.call("/evseg/plan_grasps", kind, target=wanted))
            return replies[-1].error_code.val == code

        replies = []
        graph.wait_until(has_code)
        return replies[-1]

    graph.start(source="demo", large_model="none")
    grasps = plan("", MoveItErrorCodes.SUCCESS).grasps
    qualities, best = [grasp.grasp_quality for grasp in grasps], grasps[0]
    assert qualities == sorted(qualities, reverse=True)
    assert len({grasp.id for grasp in grasps}) == len(grasps) > 1
    assert best.grasp_pose.header.frame_id == "base_link"
    assert 0 < best.grasp_pose.pose.position.z < 0.12
    assert best.pre_grasp_approach.direction.vector.z == pytest.approx(-1, abs=0.01)
    assert best.post_grasp_retreat.direction.vector.z == pytest.approx(1, abs=0.01)
    assert best.pre_grasp_approach.min_distance > 0.09
    before, after = best.pre_grasp_posture.points[0], best.grasp_posture.points[0]
    assert 0 < after.positions[0] < before.positions[0] <= 0.085
    missing = plan("9999", MoveItErrorCodes.INVALID_OBJECT_NAME)
    assert not missing.grasps
    assert missing.error_code.message.startswith("not_found: ")
    assert "background" in plan("0", MoveItErrorCodes.FAILURE).error_code.message


def test_the_codes_alone_tell_the_states_apart_as_on_humble(monkeypatch):
    def humble_response():
        return SimpleNamespace(error_code=SimpleNamespace(val=0))

    monkeypatch.setattr(grasp_planning, "GraspPlanning", SimpleNamespace(Response=humble_response))
    replies = [Reply({"error": "bad text"}), *(Reply({}, Answer(state)) for state in State)]
    codes = [vars(grasp_planning.planning_response(r, "world").error_code) for r in replies]
    assert len({code.pop("val") for code in codes}) == len(replies)
    assert not any(codes)
