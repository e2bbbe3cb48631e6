"""Defines the base classes of the synchronizer node's sources of windows."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from rclpy.node import Node

from evseg_ros.health import Health, Problem
from evseg_ros.nodes.diagnostics import CountHistory
from evseg_ros.nodes.subscriptions import Subscriptions, SubscriptionSpec
from evseg_ros.nodes.timers import Timers
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.sensor.definitions import CAMERA_INFO_TYPE
from evseg_ros.sensor.drivers import NO_TOPIC
from evseg_ros.sensor.messages import MessageDecoder
from evseg_ros.settings import SynchronizerSettings
from evseg_ros.windows.counters import Counters
from evseg_ros.windows.messages import WindowMessage
from evseg_ros.windows.stream_diagnostics import check_stream
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US, Window

WINDOW_S = WINDOW_US / 1e6
# Fast DDS may not find a running driver until the driver next announces itself, which it does every
# 3 s. Silence is reported only after that.
SILENCE_TIMEOUT_S = 3.5
# Once the camera has been dead for this long, the timer fires only once for this many windows.
_IDLE_AFTER_S, _IDLE_WINDOWS_PER_TICK = 1.0, 10

Deliver = Callable[[WindowMessage], None]


class Source(ABC):
    """A source of windows, which passes them to `deliver` until it is closed."""

    def __init__(self, node: Node, settings: SynchronizerSettings, deliver: Deliver) -> None:
        self._node, self._settings, self._deliver = node, settings, deliver
        self._timers = Timers(node)
        self._calibration: Calibration | None = None

    @abstractmethod
    def health(self) -> Health: ...

    def close(self) -> None:
        self._timers.close()


class LiveSource(Source):
    """A source that cuts a live camera's data into windows.

    While the camera is silent but known to be alive, a timer goes on closing windows.
    """

    def __init__(
        self, node: Node, settings: SynchronizerSettings, deliver: Deliver, info_topics: list[str]
    ) -> None:
        super().__init__(node, settings, deliver)
        self._synchronizer = Synchronizer(settings, live=True)
        self._decoder = MessageDecoder(settings.exposure_us)
        self._count_history = CountHistory(Counters())
        self._received_at = self._started_at = time.monotonic()
        self._subscriptions = Subscriptions(node)
        if info_topics[0] not in ("", NO_TOPIC):
            self._subscriptions.add(
                SubscriptionSpec(
                    info_topics[0],
                    1,
                    CAMERA_INFO_TYPE.__eq__,
                    self._receive_calibration,
                    wants_latched=True,
                    pause_s=lambda: 0.5,
                    alternatives=info_topics[1:],
                )
            )
        self._ticker, self._windows_per_tick, self._alive_at = Timers(node), 0, self._started_at

    @property
    def _has_waited_for_discovery(self) -> bool:
        return time.monotonic() - self._started_at > SILENCE_TIMEOUT_S

    @property
    def _is_silent(self) -> bool:
        return time.monotonic() - self._received_at > SILENCE_TIMEOUT_S

    @abstractmethod
    def _explain_silence(self) -> str: ...

    @abstractmethod
    def _is_alive(self) -> bool:
        """Says whether the camera is known to run, although it sends nothing."""

    def health(self) -> Health:
        earlier, seconds = self._count_history.swap(self._synchronizer.counters)
        wants_frames = self._has_waited_for_discovery and self._settings.frames_topic != NO_TOPIC
        health = check_stream(self._synchronizer, earlier, seconds, wants_frames=wants_frames)
        problems = self._subscriptions.problems
        if self._is_silent:
            if text := self._explain_silence():
                problems.insert(0, Problem("silence", text))
            return Health([problem._replace(is_fatal=True) for problem in problems], health.values)
        if self._has_waited_for_discovery and not self._node.get_clock().now().nanoseconds:
            text = "use_sim_time is on, but nothing is on /clock: play the bag with --clock"
            problems.append(Problem("no clock", text))
        return Health(problems, {}) | health

    def close(self) -> None:
        super().close()
        self._ticker.close()
        self._subscriptions.close()

    def _push(self, item: EventBatch | Frame) -> None:
        # The timer starts only once there is input, because each tick wakes the executor.
        self._set_tick_period(1)
        self._deliver_all(self._synchronizer.push(item))
        self._received_at = time.monotonic()

    def _set_tick_period(self, windows_per_tick: int) -> None:
        if windows_per_tick != self._windows_per_tick:
            self._windows_per_tick = windows_per_tick
            self._ticker.close()
            # The timer runs in ROS time, so that a paused bag does not look like a silent driver.
            self._ticker.every(windows_per_tick * WINDOW_S, self._tick, in_ros_time=True)

    def _tick(self) -> None:
        now = time.monotonic()
        is_alive = now - self._received_at < 2 * WINDOW_S or self._is_alive()
        # A slowed timer still counts every window, so that a camera that returns gets current
        # stamps.
        for _ in range(self._windows_per_tick - 1):
            self._close_windows(may_repeat=False)
        self._close_windows(may_repeat=is_alive)
        self._alive_at = now if is_alive else max(self._alive_at, self._received_at)
        self._set_tick_period(_IDLE_WINDOWS_PER_TICK if now - self._alive_at > _IDLE_AFTER_S else 1)

    def _close_windows(self, *, may_repeat: bool) -> None:
        # An empty window repeats the last masks under a new stamp, as if the camera had just seen
        # them. It is therefore delivered only while the camera is alive.
        windows = self._synchronizer.tick()
        self._deliver_all(w for w in windows if may_repeat or w.frame or len(w.events))

    def _deliver_all(self, windows: Iterable[Window]) -> None:
        for window in windows:
            self._deliver(WindowMessage(window, window.host_ns, self._calibration))

    def _receive_calibration(self, raw: bytes, _: str) -> None:
        self._calibration = self._decoder.decode_calibration(raw)
