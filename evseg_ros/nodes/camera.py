"""The source of windows for `source:=camera`, where this process opens the camera itself."""

from dataclasses import replace
from functools import partial

from rclpy.node import Node

from evseg_ros.errors import EvsegError
from evseg_ros.health import Health
from evseg_ros.nodes.sources import Deliver, LiveSource
from evseg_ros.sensor.camera import Camera, open_davis
from evseg_ros.sensor.data import Arrival
from evseg_ros.sensor.drivers import NO_TOPIC
from evseg_ros.settings import SynchronizerSettings
from evseg_ros.windows.window import WINDOW_US

_POLL_S = 0.004


class CameraSource(LiveSource):
    def __init__(self, node: Node, settings: SynchronizerSettings, deliver: Deliver) -> None:
        super().__init__(node, settings, deliver, [settings.camera_info_topic])
        interval_us = None if settings.frames_topic == NO_TOPIC else WINDOW_US
        self._camera = Camera(
            partial(open_davis, settings.camera_serial, settings.exposure_us, interval_us)
        )
        self._refusal = ""
        self._timers.every(_POLL_S, self._poll)

    def health(self) -> Health:
        return Health([], {"camera_connections": self._camera.connections}) | super().health()

    def close(self) -> None:
        super().close()
        self._camera.close()

    def _is_alive(self) -> bool:
        return not self._camera.problem

    def _explain_silence(self) -> str:
        quiet = "the camera is open, but sends nothing: move it, or plug it in again"
        return self._camera.problem or self._refusal or quiet

    def _poll(self) -> None:
        for item in self._camera.poll():
            try:
                self._push(replace(item, arrival=Arrival(self._node.get_clock().now().nanoseconds)))
            except EvsegError as error:
                self._refusal = str(error)
            else:
                self._refusal = ""
