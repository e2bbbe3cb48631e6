"""Publishes grasps in metres, for planners and for rviz2."""

from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Vector3
from rclpy.node import Node
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import Marker, MarkerArray

from evseg_ros.grasping.locator import Grasp
from evseg_ros.nodes.messages import Output, header_at
from evseg_ros.pipeline import Result
from evseg_ros.settings import GraspSettings

_BEST, _OTHER, _HELD, _IMPOSSIBLE = (0, 1, 0.2), (0.2, 0.6, 1), (0.6, 0.6, 0.6), (1, 0.2, 0.2)
_LINE_M, _TEXT_M = 0.004, 0.02
_FLICKER_NS = 10**8
_LIFETIME_S = 1


class GraspTopics:
    def __init__(self, node: Node, settings: GraspSettings) -> None:
        self._settings = settings
        self._grasps = Output(node, Detection3DArray, "grasps")
        self._best = Output(node, PoseStamped, "best_grasp")
        self._markers = Output(node, MarkerArray, "markers")

    def publish(self, stamp_ns: int, result: Result) -> None:
        header = header_at(stamp_ns, self._settings.target_frame)
        detections = [self._detection(stamp_ns, each) for each in result.grasps]
        self._grasps.publish(Detection3DArray(header=header, detections=detections))
        if result.best_grasp:
            self._best.publish(PoseStamped(header=header, pose=detections[0].results[0].pose.pose))
        self._markers.publish_if_subscribed(lambda: self._draw(header, result))

    def _detection(self, stamp_ns: int, grasp: Grasp) -> Detection3D:
        settings, hypothesis = self._settings, ObjectHypothesisWithPose()
        hypothesis.hypothesis.class_id, hypothesis.hypothesis.score = grasp.method, grasp.score
        hypothesis.pose.pose = _pose(grasp, settings.tool_offset)
        hypothesis.pose.covariance = grasp.covariance.ravel()
        header = header_at(stamp_ns - grasp.age_ns, settings.target_frame)
        detection = Detection3D(header=header, id=str(grasp.id), results=[hypothesis])
        detection.bbox.center = _pose(grasp) if settings.tool_offset else hypothesis.pose.pose
        detection.bbox.size = Vector3(x=grasp.opening, y=grasp.width, z=2 * grasp.depth)
        return detection

    def _draw(self, header: Header, result: Result) -> MarkerArray:
        markers = [Marker(header=header, action=Marker.DELETEALL)]
        for rank, grasp in enumerate(result.grasps):
            shade = _HELD if grasp.age_ns > _FLICKER_NS else _OTHER if rank else _BEST
            red, green, blue = map(float, shade if grasp.score else _IMPOSSIBLE)
            colour = ColorRGBA(r=red, g=green, b=blue, a=1.0)
            side, palm = grasp.opening / 2, -self._settings.finger_length
            corners = [(-side, 0), (-side, palm), (0, palm), (0, 1.6 * palm)]
            corners += [(0, palm), (side, palm), (side, 0)]
            fingers = Marker(ns="fingers", type=Marker.LINE_STRIP, pose=_pose(grasp))
            fingers.points = [Point(y=float(y), z=float(z)) for y, z in corners]
            fingers.scale.x = _LINE_M
            label = Marker(ns="labels", type=Marker.TEXT_VIEW_FACING, pose=_pose(grasp, -2 * palm))
            label.text, label.scale.z = f"{grasp.id}:{grasp.score:.2f}", _TEXT_M
            for marker in (fingers, label):
                marker.header, marker.id, marker.color = header, grasp.id, colour
                marker.lifetime.sec = _LIFETIME_S
                markers.append(marker)
        return MarkerArray(markers=markers)


def _pose(grasp: Grasp, back_m: float = 0.0) -> Pose:
    x, y, z = (grasp.pose[:3, 3] - back_m * grasp.pose[:3, 2]).tolist()
    turn = dict(zip("xyzw", grasp.orientation, strict=True))
    return Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(**turn))
