"""Defines the `cell` node, which takes commands and publishes a camera, TF, time and state."""

import json
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from evseg_ros.arrays import Array
from evseg_ros.cell_defaults import BASE_FRAME
from evseg_ros.errors import EvsegError
from evseg_ros.nodes.outputs import message_class
from evseg_ros.nodes.parameters import settings_from_parameters
from evseg_ros.offline.cell.controller import Controller
from evseg_ros.offline.cell.driver_topics import live_driver
from evseg_ros.offline.cell.pacing import Pacing
from evseg_ros.offline.simulation.bins.world import World
from evseg_ros.offline.simulation.bins.wrist_camera import WristCamera
from evseg_ros.output.replies import pose_to_json
from evseg_ros.output.topics import CELL_COMMANDS, RESULTS
from evseg_ros.ros.context import ros_context
from evseg_ros.ros.poses import pose_matrix
from evseg_ros.sensor.drivers import START_NS
from evseg_ros.sensor.messages import MessageDecoder, header_stamp_ns
from evseg_ros.settings import PerceptionSettings, Settings, SynchronizerSettings

_NAMESPACE = "evseg"
_DEPTH = 10
# The executor runs one callback in each spin, and even a late window waits for this many spins.
_MIN_SPINS = 3
_MAX_SPIN_S = 0.1
# The lens is sent again after this many windows, for subscribers that ask for no past messages.
_FIXED_ITEMS_WINDOWS = 40


def spin() -> int:
    with ros_context() as stopping:
        cv2.setNumThreads(1)
        world = World(_shared_settings())
        with closing(WristCamera(world)) as camera:
            CellNode(rclpy.create_node("cell", namespace=_NAMESPACE), world, camera).run(stopping)
    return 0


def _shared_settings() -> Settings:
    """Reads the parameters under the perception nodes' names, so that a file means one thing."""
    sections = {"synchronizer": SynchronizerSettings, "inference": PerceptionSettings}
    nodes = {
        Node(
            name,
            namespace=_NAMESPACE,
            enable_rosout=False,
            start_parameter_services=False,
            automatically_declare_parameters_from_overrides=True,
        ): section
        for name, section in sections.items()
    }
    # The perception nodes name any settings that are ignored.
    settings = settings_from_parameters(dict(nodes), lambda _: None)
    for node in nodes:
        node.destroy_node()
    return settings


class CellNode:
    def __init__(self, node: Node, world: World, camera: WristCamera) -> None:
        self._node, self._world, self._camera = node, world, camera
        self._controller = control = Controller(world)
        self._driver, self._pacing, self._decoder = live_driver(node), Pacing(), MessageDecoder(0)
        self._clock = node.create_publisher(Clock, "/clock", _DEPTH)
        self._state = node.create_publisher(DiagnosticStatus, "cell/state", _DEPTH)
        self._commands, self._refusal, self._windows = 0, "", 0
        actions: dict[str, Callable[[Any], None]] = {
            "cell/move_to": lambda message: control.move_to(_pose_of(message.header, message.pose)),
            "cell/move_straight": lambda message: control.move_straight(
                _pose_of(message.header, message.pose)
            ),
            "cell/scan": lambda message: control.scan(
                [_pose_of(message.header, pose) for pose in message.poses]
            ),
            "cell/tool": lambda message: control.change_tool(message.data),
            "cell/jaws": lambda message: control.set_jaws(message.data),
            "cell/suction": lambda message: control.set_suction(message.data),
        }
        for topic, action in actions.items():
            kind, callback = (
                CELL_COMMANDS[topic].type_name,
                partial(self._run_command, topic, action),
            )
            # The subscription is raw because rclpy's executor raises on text that is not UTF-8.
            node.create_subscription(message_class(kind), topic, callback, _DEPTH, raw=True)
        # The detections show how far perception has come, as every window has them and they are
        # small.
        node.create_subscription(
            message_class(RESULTS["detections"].type_name),
            "detections",
            lambda message: self._pacing.note_result(header_stamp_ns(message.header)),
            1,
        )

    @property
    def _now_ns(self) -> int:
        return START_NS + 1000 * self._world.now_us

    def run(self, stopping: threading.Event) -> None:
        executor, spins = SingleThreadedExecutor(), 0
        executor.add_node(self._node)
        self._node.get_logger().info(f"the bin is filled, and has {self._world.count} objects")
        while not stopping.is_set():
            if (wait_s := self._pacing.wait_s(self._now_ns)) or spins < _MIN_SPINS:
                executor.spin_once(min(wait_s, _MAX_SPIN_S))
                spins += 1
            else:
                self._step()
                spins = 0

    def _step(self) -> None:
        self._pacing.note_window()
        self._controller.step()
        self._clock.publish(Clock(clock=Time(nanoseconds=self._now_ns).to_msg()))
        if not self._windows % _FIXED_ITEMS_WINDOWS:
            for item in self._camera.fixed_items():
                self._driver.write(item)
        for item in self._camera.window_items():
            self._driver.write(item)
        self._windows += 1
        self._publish_state()

    def _run_command(self, topic: str, action: Callable[[Any], None], raw: bytes) -> None:
        self._commands, self._refusal = self._commands + 1, ""
        try:
            action(self._decoder.deserialise(raw, CELL_COMMANDS[topic].type_name))
        except EvsegError as error:
            self._refusal = f"{topic} refused: {error}"
            self._node.get_logger().warning(self._refusal)

    def _publish_state(self) -> None:
        world, hand, settings = self._world, self._world.hand, self._world.settings
        drop = world.drop.copy()
        drop[2, 3] += max(map(settings.offset_of, settings.tools))
        values = {
            "commands": self._commands,
            "motion": self._controller.motion,
            "tool": hand.tool,
            "opening": round(hand.opening_m, 4),
            "is_holding": hand.is_holding,
            "objects_left": world.count - len(world.removed),
            "fixture_hits": int(world.fixture_hits),
            "tools": settings.tools,
            "overview": pose_to_json(world.overview),
            "drop": pose_to_json(drop),
            "heights": world.heights_m,
        }
        self._state.publish(
            DiagnosticStatus(
                level=DiagnosticStatus.WARN if self._refusal else DiagnosticStatus.OK,
                name=self._node.get_fully_qualified_name(),
                message=self._refusal,
                values=[
                    KeyValue(key=key, value=json.dumps(value)) for key, value in values.items()
                ],
            )
        )


def _pose_of(header: Any, pose: Any) -> Array:
    if header.frame_id.removeprefix("/") != BASE_FRAME:
        raise EvsegError(f"its frame_id must be {BASE_FRAME}, not {header.frame_id[:40]!r}")
    return pose_matrix(pose)
