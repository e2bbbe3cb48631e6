"""Where the synchronizer node's windows come from: a driver's topics, or a recording."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from evseg_ros.errors import EvsegError
from evseg_ros.nodes.subscriptions import DISCOVERY_PERIOD_S, MatchedSubscription
from evseg_ros.resources import DEMO_CLIP, shipped_file
from evseg_ros.sensor.drivers import DRIVER_TOPICS, NO_TOPIC
from evseg_ros.sensor.messages import (
    IMAGE_TYPE,
    MessageDecoder,
    is_events_type,
    stamps_exposure_start,
)
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import SynchronizerSettings
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US, Window

# Takes a window, and its stamp in ROS nanoseconds.
Deliver = Callable[[Window, int], None]

_WINDOW_S = WINDOW_US / 1e6
_QUIET_AFTER_S = 3.0
_EVENTS_DEPTH, _FRAMES_DEPTH = 1000, 10


class DriverSource:
    """`problem` says what is wrong with the input now, if anything."""

    def __init__(self, node: Node, settings: SynchronizerSettings, deliver: Deliver) -> None:
        self._node, self._deliver = node, deliver
        self.synchronizer = Synchronizer(settings, live=True)
        self.problem = ""
        self._decoder = MessageDecoder(settings.exposure_us)
        self._refusal = ""
        self._heard_at = self._refused_at = time.monotonic()

        defaults = DRIVER_TOPICS[settings.driver]
        events, frames = (
            settings.events_topic or defaults.events,
            settings.frames_topic or defaults.frames,
        )
        if events == frames == NO_TOPIC:
            raise EvsegError(f"events_topic and frames_topic cannot both be {NO_TOPIC}")
        wanted = (events, _EVENTS_DEPTH, is_events_type), (frames, _FRAMES_DEPTH, IMAGE_TYPE.__eq__)
        self._subscriptions = [
            MatchedSubscription(node, topic, depth, accepts, self._receive)
            for topic, depth, accepts in wanted
            if topic != NO_TOPIC
        ]
        node.create_timer(
            DISCOVERY_PERIOD_S, self._discover, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        node.create_timer(_WINDOW_S, lambda: self._deliver_all(self.synchronizer.tick()))

    def _discover(self) -> None:
        for subscription in self._subscriptions:
            try:
                subscription.refresh()
            except EvsegError as error:
                self._refuse(str(error))
        self._decoder.stamps_start = stamps_exposure_start(self._subscriptions[0].type_name)
        now, problem = time.monotonic(), ""
        if self._refusal and now - self._refused_at < _QUIET_AFTER_S:
            problem = self._refusal
        elif now - self._heard_at > _QUIET_AFTER_S:
            topics = " or ".join(subscription.topic for subscription in self._subscriptions)
            problem = f"nothing on {topics}: start the driver, or set driver or events_topic"
        if problem and problem != self.problem:
            self._node.get_logger().warning(problem, throttle_duration_sec=1.0)
        self.problem = problem

    def _refuse(self, reason: str) -> None:
        self._refusal, self._refused_at = reason, time.monotonic()

    def _receive(self, raw: bytes, type_name: str) -> None:
        arrival_ns = self._node.get_clock().now().nanoseconds
        try:
            windows = list(self.synchronizer.push(self._decoder.decode(raw, type_name, arrival_ns)))
        except EvsegError as error:
            topic = next(s.topic for s in self._subscriptions if s.type_name == type_name)
            self._refuse(f"{topic}: {error}")
            return
        self._heard_at = time.monotonic()
        self._deliver_all(windows)

    def _deliver_all(self, windows: Iterable[Window]) -> None:
        for window in windows:
            self._deliver(window, window.host_ns)


class ReplaySource:
    """Loops a recording at one window every 25 ms. The windows are those of `evseg run`."""

    problem = ""

    def __init__(
        self, node: Node, settings: SynchronizerSettings, deliver: Deliver, rig: Rig
    ) -> None:
        self._settings, self._rig = settings, rig
        is_demo = settings.source == "demo"
        self._path = shipped_file(DEMO_CLIP) if is_demo else Path(settings.source).expanduser()
        self.synchronizer = Synchronizer(settings)
        loop = self._loop()
        # Read now, so that a bad file stops the start.
        windows = chain([next(loop)], loop)
        offset_ns = round(1e9 * settings.time_offset)
        node.create_timer(
            _WINDOW_S,
            lambda: deliver(next(windows), node.get_clock().now().nanoseconds + offset_ns),
            clock=Clock(clock_type=ClockType.STEADY_TIME),
        )

    def _loop(self) -> Iterator[Window]:
        first_epoch = 0
        while True:
            items = self._rig.sift(read_recording(self._path, self._settings))
            for window in self.synchronizer.cut(items):
                yield replace(window, epoch=first_epoch + window.epoch)
            if not self.synchronizer.counters.windows:
                raise EvsegError(f"{self._path}: holds no events or frames that fit the sensor")
            first_epoch += self.synchronizer.epoch + 1
            self.synchronizer = Synchronizer(self._settings)
