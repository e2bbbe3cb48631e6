"""Feeds calibration and TF from their topics into the rig."""

from functools import partial

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from evseg_ros.errors import EvsegError
from evseg_ros.nodes.subscriptions import DISCOVERY_PERIOD_S, MatchedSubscription
from evseg_ros.sensor.drivers import (
    DRIVER_TOPICS,
    NO_TOPIC,
    STATIC_TF_TOPIC,
    TF_TOPIC,
    camera_info_beside,
)
from evseg_ros.sensor.messages import CAMERA_INFO_TYPE, TF_TYPE, MessageDecoder
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import SynchronizerSettings

_TF_DEPTH = 200


class RigTopics:
    """`problems` has what is wrong now, by topic. A replay takes only `/tf_static` from outside."""

    def __init__(self, node: Node, settings: SynchronizerSettings, rig: Rig) -> None:
        self._rig, self._decoder = rig, MessageDecoder(0)
        self.problems: dict[str, str] = {}
        camera = (
            settings.frames_topic if settings.events_topic == NO_TOPIC else settings.events_topic
        )
        camera = camera or DRIVER_TOPICS[settings.driver].events
        wanted = [(STATIC_TF_TOPIC, _TF_DEPTH, TF_TYPE)]
        if not settings.source:
            info = settings.camera_info_topic or camera_info_beside(camera)
            wanted += [(TF_TOPIC, _TF_DEPTH, TF_TYPE), (info, 1, CAMERA_INFO_TYPE)]
        self._subscriptions = {
            topic: MatchedSubscription(
                node, topic, depth, kind.__eq__, partial(self._receive, topic), wants_past=True
            )
            for topic, depth, kind in wanted
            if topic != NO_TOPIC
        }
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        node.create_timer(DISCOVERY_PERIOD_S, self._discover, clock=steady)

    def _discover(self) -> None:
        for topic, subscription in self._subscriptions.items():
            try:
                subscription.refresh()
            except EvsegError as error:
                self.problems[topic] = str(error)

    def _receive(self, topic: str, raw: bytes, type_name: str) -> None:
        try:
            if type_name == TF_TYPE:
                is_static = topic == STATIC_TF_TOPIC
                for each in self._decoder.decode_transforms(raw, is_static=is_static):
                    self._rig.poses.add(each)
            else:
                self._rig.calibration = self._decoder.decode_calibration(raw)
        except EvsegError as error:
            self.problems[topic] = f"{topic}: {error}"
        else:
            self.problems.pop(topic, None)
