"""All that the inference node takes in while it is active: windows, and TF."""

import time
from functools import partial

from rclpy.node import Node

from evseg_ros.health import Health, Problem
from evseg_ros.nodes.backlog import Backlog
from evseg_ros.nodes.diagnostics import Lookback
from evseg_ros.nodes.sources import QUIET_AFTER_S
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
# TF gathers for this long between reads. While no windows come, nothing is waiting for it.
_TF_REST_S, _IDLE_TF_REST_S = 0.015, 1.0


class NodeInputs:
    """Fills its `backlog`, and the rig. A replay takes only `/tf_static` from outside."""

    def __init__(self, node: Node, settings: SynchronizerSettings, rig: Rig) -> None:
        self.backlog, self._rig = Backlog(), rig
        self._decoder, self._subscriptions = MessageDecoder(0), Subscriptions(node)
        self._last_number: int | None = None
        self._heard_at, self._lost, self._lookback = time.monotonic(), 0, Lookback((0, 0))
        moving, fixed = tf_topics(settings.tf_topic)
        for topic in [fixed] + [moving] * (not settings.is_replay):
            receive = partial(self._take_transforms, is_static=topic == fixed)
            self._subscriptions.add(
                SubscriptionSpec(
                    topic,
                    _TF_DEPTH,
                    TF_TYPE.__eq__,
                    receive,
                    wants_past=True,
                    rest_s=self._tf_rest_s,
                )
            )
        self._remote = None
        if settings.nodes == "inference":
            kind = WINDOWS[WINDOWS_TOPIC].type_name
            self._remote = self._subscriptions.add(
                SubscriptionSpec(WINDOWS_TOPIC, WINDOWS_DEPTH, kind.__eq__, self._take_packed)
            )

    def take(self, parcel: WindowMessage) -> None:
        self._heard_at = time.monotonic()
        self._lost += max(0, parcel.number - (self._last_number or parcel.number) - 1)
        self._last_number = parcel.number
        self._rig.calibration = parcel.calibration or self._rig.calibration
        for each in parcel.transforms:
            self._rig.poses.add(each)
        self.backlog.put(parcel)

    def health(self) -> Health:
        problems, lost, dropped = self._subscriptions.problems, self._lost, self.backlog.dropped
        (lost_before, dropped_before), _ = self._lookback.swap((lost, dropped))
        if time.monotonic() - self._heard_at > QUIET_AFTER_S:
            text = "no windows come: see the synchronizer's diagnostic"
            if self._remote and not self._remote.has_publisher:
                text = (
                    f"nothing on {self._remote.topic}: launch nodes:=synchronizer with this "
                    "namespace and ROS_DOMAIN_ID"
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

    def _tf_rest_s(self) -> float:
        is_idle = time.monotonic() - self._heard_at > _IDLE_TF_REST_S
        return _IDLE_TF_REST_S if is_idle else _TF_REST_S

    def _take_packed(self, raw: bytes, type_name: str) -> None:
        self.take(unpack(self._decoder.deserialise(raw, type_name).data.tobytes()))

    def _take_transforms(self, raw: bytes, _: str, *, is_static: bool) -> None:
        for each in self._decoder.decode_transforms(raw, is_static=is_static):
            self._rig.poses.add(each)
