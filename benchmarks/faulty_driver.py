"""A stand-in for libcaer_driver, an arm and a calibration, which can be told to misbehave."""

import array
import time
from itertools import islice

import numpy as np
from event_camera_msgs.msg import EventPacket
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from evseg_ros.arrays import Array
from evseg_ros.nodes.messages import header_at, image_message
from evseg_ros.resources import DEMO_CLIP, shipped_file
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.sensor.rig import Rig
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US, Window

# Every packet has this many, so that those of a lost one are known: 2 M events/s.
PACKET_EVENTS = 25_000
STEP_US = WINDOW_US // 2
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

_LIT_WINDOWS = 24
_FRAME_ID = "event_camera"
_BURST_PACKETS = 6


class FaultyDriver:
    """Call `step` every `STEP_US`. `events_sent` includes those that a fault withheld."""

    def __init__(self, node: Node) -> None:
        self._node = node
        windows = Synchronizer().cut(Rig().sift(read_recording(shipped_file(DEMO_CLIP))))
        lit, rng = list(islice(windows, 1, _LIT_WINDOWS)), np.random.default_rng(0)
        # Forth and back, so that the scene never cuts.
        self._scenes = [
            (_words(window, rng), window.frame.image)
            for window in (*lit, *lit[::-1])
            if window.frame
        ]
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self._advertise()
        self._steps = self._sensor_us = self._seq = self._fault_steps = 0
        self.events_sent = 0

    @property
    def is_heard(self) -> bool:
        return all(each.get_subscription_count() for each in (self._events, self._frames, self._tf))

    def step(self, fault: str) -> None:
        self._fault_steps = self._fault_steps + 1 if fault else 0
        if self._fault_steps == 1:
            self._begin(fault)
        words, image = self._scenes[self._steps // 2 % len(self._scenes)]
        if fault not in ("silence", "driver restarts", "arm at rest"):
            for part in range(parts := _BURST_PACKETS if fault == "12 M events/s" else 1):
                self._send_events(words[self._steps % 2], fault, part, parts)
        self._steps, self._sensor_us = self._steps + 1, self._sensor_us + STEP_US
        if self._steps % 2 == 0 and fault not in ("silence", "driver restarts", "frames off"):
            self._send_frame(image, fault)
        if fault != "TF stops":
            self._send_pose()

    def _advertise(self) -> None:
        best_effort = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._events = self._node.create_publisher(EventPacket, "/event_camera/events", best_effort)
        self._frames = self._node.create_publisher(Image, "/event_camera/image_raw", 10)
        self._info = self._node.create_publisher(CameraInfo, "/event_camera/camera_info", 10)

    def _begin(self, fault: str) -> None:
        if fault == "driver restarts":
            for each in (self._events, self._frames, self._info):
                self._node.destroy_publisher(each)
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
        packet = EventPacket(header=header_at(time.time_ns(), _FRAME_ID), **DAVIS346._asdict())
        packet.seq, packet.time_base, packet.encoding = self._seq, 1000 * self._sensor_us, "libcaer"
        is_damaged = fault == "damaged messages"
        packet.events = array.array("B", words.tobytes()[: -3 if is_damaged else None])
        self._seq, self.events_sent = self._seq + 1, self.events_sent + PACKET_EVENTS
        if fault != "packets lost" or self._seq % 3 == 0:
            self._events.publish(packet)

    def _send_frame(self, pixels: Array, fault: str) -> None:
        errors_us = {
            "frames 5 s off": 5_000_000,
            "frames at double speed": self._fault_steps * STEP_US,
        }
        header = header_at(1000 * (self._sensor_us + errors_us.get(fault, 0)), _FRAME_ID)
        encoding = "mono16" if pixels.ndim == 2 else "rgb16"
        self._frames.publish(
            image_message(header, pixels, "yuv" if fault == "damaged messages" else encoding)
        )
        matrix = [300.0, 0.0, 173.0, 0.0, 300.0, 130.0, 0.0, 0.0, 1.0]
        self._info.publish(CameraInfo(header=header, k=matrix, **DAVIS346._asdict()))

    def _send_pose(self) -> None:
        link = TransformStamped(header=header_at(time.time_ns(), "base_link"))
        link.child_frame_id, link.transform.translation.z = _FRAME_ID, 0.4
        link.transform.rotation.x, link.transform.rotation.w = 1.0, 0.0
        self._tf.publish(TFMessage(transforms=[link]))


def _words(window: Window, rng: np.random.Generator) -> list[Array]:
    """Two packets in the `libcaer` encoding, drawn from the window's events."""
    packets = []
    for half in np.array_split(window.events, 2):
        events = rng.choice(half, PACKET_EVENTS)
        x, y, on = (events[name].astype(np.uint32) for name in ("x", "y", "on"))
        t_us = np.sort(rng.integers(STEP_US, size=PACKET_EVENTS))
        packets.append(np.column_stack([x << 17 | y << 2 | on << 1 | 1, t_us]).astype("<u4"))
    return packets
