"""Receives the inputs of the active inference node, which are windows and TF."""

import time
from functools import partial

from rclpy.node import Node

from evseg_ros.health import Health, Problem
from evseg_ros.nodes.backlog import Backlog
from evseg_ros.nodes.diagnostics import CountHistory
from evseg_ros.nodes.sources import SILENCE_TIMEOUT_S
from evseg_ros.nodes.subscriptions import Subscriptions, SubscriptionSpec
from evseg_ros.output.topics import WINDOWS
from evseg_ros.sensor.definitions import TF_TYPE
from evseg_ros.sensor.drivers import tf_topics
from evseg_ros.sensor.messages import MessageDecoder
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import SynchronizerSettings
from evseg_ros.windows.messages import WindowMessage, unpack

WINDOWS_TOPIC = "windows"
WINDOWS_DEPTH = 40

_TF_DEPTH = 200
# TF messages are left to gather for this long between reads. The pause is longer while no windows
# come, because nothing is then waiting for TF.
_TF_PAUSE_S, _IDLE_TF_PAUSE_S = 0.015, 1.0


class NodeInputs:
    """The inference node's subscriptions, which put windows in `backlog` and TF in the rig.

    A replayed recording brings its own TF, so only `/tf_static` is then subscribed to.
    """

    def __init__(self, node: Node, settings: SynchronizerSettings, rig: Rig) -> None:
        self.backlog, self._rig = Backlog(), rig
        self._decoder, self._subscriptions = MessageDecoder(0), Subscriptions(node)
        self._last_number: int | None = None
        self._received_at, self._lost, self._count_history = (
            time.monotonic(),
            0,
            CountHistory((0, 0)),
        )
        dynamic, static = tf_topics(settings.tf_topic)
        for topic in [static] + [dynamic] * (not settings.is_replay):
            receive = partial(self._take_transforms, is_static=topic == static)
            self._subscriptions.add(
                SubscriptionSpec(
                    topic,
                    _TF_DEPTH,
                    TF_TYPE.__eq__,
                    receive,
                    wants_latched=True,
                    pause_s=self._tf_pause_s,
                )
            )
        self._remote_windows = None
        if settings.nodes == "inference":
            kind = WINDOWS[WINDOWS_TOPIC].type_name
            self._remote_windows = self._subscriptions.add(
                SubscriptionSpec(WINDOWS_TOPIC, WINDOWS_DEPTH, kind.__eq__, self._take_packed)
            )

    def take(self, message: WindowMessage) -> None:
        self._received_at = time.monotonic()
        self._lost += max(0, message.number - (self._last_number or message.number) - 1)
        self._last_number = message.number
        self._rig.calibration = message.calibration or self._rig.calibration
        for transform in message.transforms:
            self._rig.poses.add(transform)
        self.backlog.put(message)

    def health(self) -> Health:
        problems, lost, dropped = self._subscriptions.problems, self._lost, self.backlog.dropped
        (lost_before, dropped_before), _ = self._count_history.swap((lost, dropped))
        if time.monotonic() - self._received_at > SILENCE_TIMEOUT_S:
            text = "no windows come: see the synchronizer's diagnostic"
            if self._remote_windows and not self._remote_windows.has_publisher:
                text = (
                    f"nothing on {self._remote_windows.topic}: launch nodes:=synchronizer with "
                    "this namespace and ROS_DOMAIN_ID"
                )
            problems.append(Problem("silence", text, is_fatal=True))
        if lost > lost_before:
            text = f"{lost - lost_before} windows were lost on the way: check the network"
            problems.append(Problem("lost", text))
        if dropped > dropped_before:
            text = (
                f"{dropped - dropped_before} windows were dropped to keep up: give the process a "
                "core of its own, or raise threads"
            )
            problems.append(Problem("dropped", text))
        return Health(problems, {"windows_dropped": dropped, "windows_lost": lost})

    def close(self) -> None:
        self._subscriptions.close()
        self.backlog.close()

    def _tf_pause_s(self) -> float:
        is_idle = time.monotonic() - self._received_at > _IDLE_TF_PAUSE_S
        return _IDLE_TF_PAUSE_S if is_idle else _TF_PAUSE_S

    def _take_packed(self, raw: bytes, type_name: str) -> None:
        self.take(unpack(self._decoder.deserialise(raw, type_name).data.tobytes()))

    def _take_transforms(self, raw: bytes, _: str, *, is_static: bool) -> None:
        for transform in self._decoder.decode_transforms(raw, is_static=is_static):
            self._rig.poses.add(transform)
