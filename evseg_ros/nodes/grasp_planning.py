"""Converts an answer into a response of MoveIt's `GraspPlanning`. It needs `moveit_msgs`."""

from geometry_msgs.msg import PoseStamped, Vector3, Vector3Stamped
from moveit_msgs.msg import Grasp, GripperTranslation, MoveItErrorCodes
from moveit_msgs.srv import GraspPlanning
from rclpy.time import Time
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from evseg_ros.nodes.request_queue import Reply
from evseg_ros.picking.answers import Offer, State
from evseg_ros.ros.poses import pose_message
from evseg_ros.settings import JAWS

__all__ = ["GraspPlanning", "planning_response"]

# Humble's error codes come without a message, so each state needs a code of its own.
CODES = {
    State.READY: MoveItErrorCodes.SUCCESS,
    State.SCAN: MoveItErrorCodes.SENSOR_INFO_STALE,
    State.BLOCKED: MoveItErrorCodes.PLANNING_FAILED,
    State.EMPTY: MoveItErrorCodes.GOAL_STATE_INVALID,
    State.NOT_FOUND: MoveItErrorCodes.INVALID_OBJECT_NAME,
    State.UNSETTLED: MoveItErrorCodes.TIMED_OUT,
    State.FAULT: MoveItErrorCodes.UNABLE_TO_AQUIRE_SENSOR_DATA,
}


def planning_response(reply: Reply, frame: str) -> GraspPlanning.Response:
    response = GraspPlanning.Response()
    if answer := reply.answer:
        head = Header(stamp=Time(nanoseconds=reply.stamp_ns).to_msg(), frame_id=frame)
        response.grasps = [_grasp(offer, head) for offer in answer.offers]
        code, text = CODES[answer.state], f"{answer.state.value}: {answer.reason}".rstrip(": ")
    else:
        code, text = MoveItErrorCodes.FAILURE, reply.values["error"]
    response.error_code.val = code
    if hasattr(response.error_code, "message"):
        response.error_code.message = text
    return response


def _grasp(offer: Offer, head: Header) -> Grasp:
    def posture(position: float) -> JointTrajectory:
        point = JointTrajectoryPoint(positions=[float(position)])
        return JointTrajectory(joint_names=[offer.tool], points=[point])

    def translation(sign: int) -> GripperTranslation:
        x, y, z = (sign * offer.pose[:3, 2]).tolist()
        direction = Vector3Stamped(header=head, vector=Vector3(x=x, y=y, z=z))
        # The minimum is the full distance, because a shorter move could start or end among the
        # objects.
        length_m = float(offer.approach_m)
        return GripperTranslation(
            direction=direction, desired_distance=length_m, min_distance=length_m
        )

    before, after = (offer.opening, offer.width) if offer.tool == JAWS else (0, 1)
    return Grasp(
        id=offer.id,
        pre_grasp_posture=posture(before),
        grasp_posture=posture(after),
        grasp_pose=PoseStamped(header=head, pose=pose_message(offer.pose)),
        grasp_quality=float(offer.score),
        pre_grasp_approach=translation(1),
        post_grasp_retreat=translation(-1),
        post_place_retreat=translation(-1),
        allowed_touch_objects=[str(offer.object_id)],
    )
