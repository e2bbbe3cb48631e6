"""Stands in for libcaer_driver, an arm and a calibration, and can be told to misbehave."""

import time

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from evseg_ros.arrays import Array
from evseg_ros.nodes.outputs import message_class
from evseg_ros.offline.simulation.sensor.driver_bags import CAMERA_FRAME
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.sensor.definitions import (
    CAMERA_INFO_TYPE,
    IMAGE_TYPE,
    PACKET_TYPE,
    TF_TYPE,
    header,
    image,
    pose,
    serialise,
)
from evseg_ros.sensor.poses import Transform
from timing.playback import PACKET_EVENTS, STEP_US, Playback

FAULTS = (
    "packets lost",
    "damaged messages",
    "stray events",
    "silence",
    "driver restarts",
    "clock restarts",
    "clock jumps to now",
    "frames off",
    "frames 5 s off",
    "frames at double speed",
    "arm at rest",
    "12 M events/s",
    "TF stops",
)

_BURST_PACKETS = 6


class FaultyDriver:
    """A publisher of events, frames and TF, whose `step` must be called every `STEP_US`.

    `events_sent` includes the events that a fault withheld.
    """

    def __init__(self, node: Node, playback: Playback) -> None:
        self._node, self._playback = node, playback
        self._tf = node.create_publisher(message_class(TF_TYPE), "/tf", 100)
        self._advertise()
        self._steps = self._sensor_us = self._seq = self._fault_steps = 0
        self.events_sent = 0

    @property
    def is_heard(self) -> bool:
        return all(
            publisher.get_subscription_count()
            for publisher in (self._events, self._frames, self._tf)
        )

    def step(self, fault: str) -> None:
        self._fault_steps = self._fault_steps + 1 if fault else 0
        if self._fault_steps == 1:
            self._begin(fault)
        words, pixels, link = self._playback.steps[self._steps % len(self._playback.steps)]
        if fault not in ("silence", "driver restarts", "arm at rest"):
            for part in range(parts := _BURST_PACKETS if fault == "12 M events/s" else 1):
                self._send_events(words, fault, part, parts)
        self._steps, self._sensor_us = self._steps + 1, self._sensor_us + STEP_US
        if self._steps % 2 == 0 and fault not in ("silence", "driver restarts", "frames off"):
            self._send_frame(pixels, fault)
        if fault != "TF stops":
            self._send_pose(link)

    def withdraw(self) -> None:
        """Removes the camera's publishers, as a driver does that exits."""
        for publisher in (self._events, self._frames, self._info):
            self._node.destroy_publisher(publisher)

    def _advertise(self) -> None:
        best_effort = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._events = self._node.create_publisher(
            message_class(PACKET_TYPE), "/event_camera/events", best_effort
        )
        self._frames = self._node.create_publisher(
            message_class(IMAGE_TYPE), "/event_camera/image_raw", 10
        )
        self._info = self._node.create_publisher(
            message_class(CAMERA_INFO_TYPE), "/event_camera/camera_info", 10
        )

    def _begin(self, fault: str) -> None:
        if fault == "driver restarts":
            self.withdraw()
            self._advertise()
            self._seq = 0
        if fault in ("driver restarts", "clock restarts"):
            self._sensor_us = 0
        elif fault == "clock jumps to now":
            self._sensor_us = time.time_ns() // 1000

    def _send_events(self, words: Array, fault: str, part: int, parts: int) -> None:
        words = words.copy()
        words[:, 1] = (words[:, 1] + part * STEP_US) // parts
        if fault == "stray events":
            words[100, 1] += 2_000_000
            words[200, 0] |= 1 << 30
        packet = DAVIS346._asdict() | {
            "header": header(time.time_ns(), CAMERA_FRAME),
            "seq": self._seq,
            "time_base": 1000 * self._sensor_us,
            "encoding": "libcaer",
            "events": words.view(np.uint8).ravel()[: -3 if fault == "damaged messages" else None],
        }
        self._seq, self.events_sent = self._seq + 1, self.events_sent + PACKET_EVENTS
        if fault != "packets lost" or self._seq % 3 == 0:
            self._events.publish(serialise(PACKET_TYPE, packet))

    def _send_frame(self, pixels: Array, fault: str) -> None:
        errors_us = {
            "frames 5 s off": 5_000_000,
            "frames at double speed": self._fault_steps * STEP_US,
        }
        head = header(1000 * (self._sensor_us + errors_us.get(fault, 0)), CAMERA_FRAME)
        encoding = "yuv" if fault == "damaged messages" else "mono16"
        self._frames.publish(serialise(IMAGE_TYPE, image(head, pixels, encoding)))
        lens = self._playback.calibration
        info: dict[str, object] = {
            "k": lens.matrix,
            "d": lens.distortion,
            "distortion_model": lens.model,
        }
        info |= {"header": head, **lens.size._asdict()}
        self._info.publish(serialise(CAMERA_INFO_TYPE, info))

    def _send_pose(self, link: Transform) -> None:
        shift, turn = pose(link.position, link.orientation)
        stamped = {
            "header": header(time.time_ns(), link.parent),
            "child_frame_id": link.child,
            "transform": {"translation": shift, "rotation": turn},
        }
        self._tf.publish(serialise(TF_TYPE, {"transforms": [stamped]}))
