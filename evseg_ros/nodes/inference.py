"""The `inference` node: windows in, masks and grasps out."""

from collections import deque

from rclpy.node import Node
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from evseg_ros.nodes.backlog import Backlog
from evseg_ros.nodes.grasps import GraspTopics
from evseg_ros.nodes.health import Health, publish_health
from evseg_ros.nodes.messages import Output, centroids_message, detections_message, image_message
from evseg_ros.nodes.prompts import PromptTopics
from evseg_ros.output.overlay import draw_overlay
from evseg_ros.pipeline import Grasping, Perception, Result
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import PerceptionSettings

_STALE = "stale: no frames and no motion, so the last masks are held; turn frames on, or move"


class InferenceNode:
    def __init__(
        self, node: Node, settings: PerceptionSettings, backlog: Backlog, rig: Rig
    ) -> None:
        self._backlog = backlog
        self._perception = Perception(settings)
        self._is_stale = False
        self._masks, self._overlay = Output(node, Image, "masks"), Output(node, Image, "overlay")
        self._centroids = Output(node, Detection2DArray, "centroids")
        self._detections = Output(node, Detection2DArray, "detections")
        self._prompts = PromptTopics(node, self._perception)
        self._grasping, self._grasps = Grasping(settings, rig), GraspTopics(node, settings)
        # Of the windows that still wait for TF.
        self._stamps: deque[Time] = deque()
        self._grasp_health = Health("no windows yet", {})
        publish_health(node, self._health)
        publish_health(node, lambda: self._grasp_health, "grasps")
        node.get_logger().info(f"model loaded on {self._perception.provider}")

    def work(self) -> None:
        """Until the backlog closes. Runs outside the executor, which must keep receiving."""
        while stamped := self._backlog.get():
            self._publish(stamped.header, self._perception.process(stamped.window))

    def _publish(self, header: Header, result: Result) -> None:
        self._is_stale = result.stale
        self._prompts.note(header, result)
        self._masks.publish(image_message(header, result.masks, "mono16"))
        self._centroids.publish(centroids_message(header, result))
        self._detections.publish(detections_message(header, result))
        self._stamps.append(Time.from_msg(header.stamp))
        for located in self._grasping.push(result):
            self._grasps.publish(self._stamps.popleft(), located)
            counts = {"grasps": len(located.grasps), "windows_waiting_for_tf": len(self._stamps)}
            self._grasp_health = Health(located.missing, dict(counts))
        self._overlay.publish_if_subscribed(
            lambda: image_message(header, draw_overlay(result), "bgr8")
        )

    def _health(self) -> Health:
        values = {
            "provider": self._perception.provider,
            "windows_dropped": self._backlog.dropped,
            "prompts_refused": self._prompts.refused,
        }
        problems = _STALE if self._is_stale else "", self._prompts.problem
        return Health("; ".join(filter(None, problems)), values)
