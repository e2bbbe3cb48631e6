"""Builds and publishes the output messages."""

import array
from collections.abc import Callable
from typing import Any

from builtin_interfaces.msg import Time
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from evseg_ros.arrays import Array
from evseg_ros.pipeline import Result, SceneObject

_QUEUE_DEPTH = 5


class Output:
    """A reliable, volatile publisher, which suits both kinds of subscriber."""

    def __init__(self, node: Node, kind: type, topic: str, depth: int = _QUEUE_DEPTH) -> None:
        self._publisher = node.create_publisher(
            kind,
            topic,
            QoSProfile(depth=depth),
            qos_overriding_options=QoSOverridingOptions.with_default_policies(),
        )

    def publish(self, message: Any) -> None:
        self._publisher.publish(message)

    def publish_if_subscribed(self, build: Callable[[], Any]) -> None:
        if self._publisher.get_subscription_count():
            self.publish(build())


def header_at(stamp_ns: int, frame_id: str) -> Header:
    seconds, nanoseconds = divmod(max(0, stamp_ns), 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame_id)


def image_message(header: Header, pixels: Array, encoding: str) -> Image:
    """From (H, W) or (H, W, C) pixels."""
    message = Image(header=header, height=pixels.shape[0], width=pixels.shape[1], encoding=encoding)
    message.step = pixels[0].nbytes
    # Anything but an `array` would be checked element by element.
    message.data = array.array("B", pixels.tobytes())
    return message


def centroids_message(header: Header, result: Result) -> Detection2DArray:
    detections = []
    for each in result.objects:
        grasp = each.outline.grasp
        # A grasp has no extent along its fingers, but a box needs one to be drawn.
        detections.append(_detection(header, each, grasp.point, (grasp.width, 1), grasp.angle))
    return Detection2DArray(header=header, detections=detections)


def detections_message(header: Header, result: Result) -> Detection2DArray:
    detections = []
    for each in result.objects:
        left, top, width, height = each.outline.box
        centre = left + (width - 1) / 2, top + (height - 1) / 2
        detections.append(_detection(header, each, centre, (width, height), 0.0))
    return Detection2DArray(header=header, detections=detections)


def _detection(
    header: Header,
    scene_object: SceneObject,
    centre: tuple[float, float],
    size: tuple[float, float],
    angle: float,
) -> Detection2D:
    hypothesis = ObjectHypothesisWithPose()
    hypothesis.hypothesis.class_id = scene_object.class_name
    hypothesis.hypothesis.score = scene_object.score
    detection = Detection2D(header=header, id=str(scene_object.id), results=[hypothesis])
    box = detection.bbox
    box.center.position.x, box.center.position.y = map(float, centre)
    box.size_x, box.size_y = map(float, size)
    box.center.theta = angle
    return detection
