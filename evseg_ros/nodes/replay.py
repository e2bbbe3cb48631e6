"""The source of windows that replays a recording."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from rclpy.node import Node

from evseg_ros.cell_defaults import BASE_FRAME
from evseg_ros.errors import EvsegError
from evseg_ros.health import Health, Problem
from evseg_ros.nodes.mount import publish_fixed_link
from evseg_ros.nodes.sources import WINDOW_S, Deliver, Source
from evseg_ros.resources import DEMO_SCAN, shipped_file
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.sensor.drivers import STATIC_TF_TOPIC
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.settings import SynchronizerSettings
from evseg_ros.source_settings import DEMO
from evseg_ros.windows.messages import WindowMessage
from evseg_ros.windows.stream_diagnostics import check_whole_stream
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import Window

# Problems are reported only after this many windows of a loop, because fewer are misleading.
_JUDGED_AFTER_WINDOWS = 20
# rviz2 needs its fixed frame to exist in TF, so the demo publishes this one link. The recording's
# own links could clash with those of a real robot.
_DEMO_LINK = Transform(BASE_FRAME, "evseg_demo_bin", (0, 0, 0), (0, 0, 0, 1))


class ReplaySource(Source):
    """A source that loops a recording, and delivers the windows of `evseg run` every 25 ms."""

    def __init__(self, node: Node, settings: SynchronizerSettings, deliver: Deliver) -> None:
        super().__init__(node, settings, deliver)
        is_demo = settings.source == DEMO
        self._path = shipped_file(DEMO_SCAN) if is_demo else Path(settings.source).expanduser()
        self._synchronizer = Synchronizer(settings)
        self._transforms: list[Transform] = []
        self._notices: dict[str, Problem] = {}
        loop = self._loop()
        # The first window is read now, so that a bad file stops the node from starting.
        self._windows = chain([next(loop)], loop)
        self._timers.every(WINDOW_S, self._deliver_next)
        self._link = publish_fixed_link(node, STATIC_TF_TOPIC, _DEMO_LINK) if is_demo else None

    def close(self) -> None:
        super().close()
        if self._link is not None:
            self._node.destroy_publisher(self._link)

    def health(self) -> Health:
        """Returns the health of the current loop through the recording."""
        windows = self._synchronizer.counters.windows
        health = check_whole_stream(self._synchronizer, self._settings)
        problems = health.problems if windows >= _JUDGED_AFTER_WINDOWS else []
        return Health([*self._notices.values(), *problems], health.values)

    def _add_notice(self, notice: str) -> None:
        self._notices[notice] = Problem(notice, notice)

    def _deliver_next(self) -> None:
        window = next(self._windows)
        transforms, self._transforms = tuple(self._transforms), []
        now_ns = self._node.get_clock().now().nanoseconds + round(1e9 * self._settings.time_offset)
        self._deliver(WindowMessage(window, now_ns, self._calibration, transforms))

    def _loop(self) -> Iterator[Window]:
        first_epoch = 0
        while True:
            for window in self._synchronizer.cut(self._read()):
                yield replace(window, epoch=first_epoch + window.epoch)
            if not self._synchronizer.counters.windows:
                raise EvsegError(f"{self._path}: holds no events or frames that fit the sensor")
            first_epoch += self._synchronizer.epoch + 1
            self._synchronizer = Synchronizer(self._settings)

    def _read(self) -> Iterator[EventBatch | Frame]:
        for item in read_recording(self._path, self._settings, self._add_notice):
            if isinstance(item, Calibration):
                self._calibration = item
            elif isinstance(item, Transform):
                self._transforms.append(item)
            else:
                yield item
