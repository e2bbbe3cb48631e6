"""Reads a DAVIS camera through dv-processing, and reconnects after it was unplugged."""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta

import dv_processing as dv

from evseg_ros.errors import EvsegError, cause_of
from evseg_ros.sensor.aedat4 import batch_from_dv, frame_from_dv
from evseg_ros.sensor.data import EventBatch, Frame, sensor_size

_RETRY_S = 1.0
# This limit makes a poll return, however much data has piled up.
_MAX_READS = 20


def connected_cameras() -> dict[str, dv.io.camera.USBDevice.DeviceDescriptor]:
    """Returns the DAVIS cameras on USB, by serial number."""
    return {
        device.serialNumber: device
        for device in dv.io.camera.discover()
        if device.cameraModel.name.startswith("DAVIS")
    }


def open_davis(serial: str, exposure_us: int, frame_interval_us: int | None) -> dv.io.InputBase:
    """Opens and starts a camera.

    An empty `serial` means the only connected camera. Without a `frame_interval_us`, frames are
    turned off.
    """
    cameras = connected_cameras()
    if not cameras:
        raise EvsegError("no DAVIS camera is on USB: plug it in, and install its udev rule")
    if (serial and serial not in cameras) or (not serial and len(cameras) > 1):
        raise EvsegError(f"set camera_serial to one of {', '.join(map(repr, cameras))}")
    camera = dv.io.camera.DAVIS(cameras[serial or next(iter(cameras))])
    if frame_interval_us:
        # Automatic exposure would slow the frames down in the dark.
        camera.setAutoExposure(False)
        camera.setExposureDuration(timedelta(microseconds=exposure_us))
        camera.setFrameInterval(timedelta(microseconds=frame_interval_us))
    camera.setFramesRunning(bool(frame_interval_us))
    camera.setEventsRunning(True)
    return camera


class Camera:
    """A camera that is opened again whenever it fails.

    `open_input` opens a camera, or a recording, which has the same interface. While the camera is
    closed, `problem` says why. `connections` counts how often it has been opened.
    """

    def __init__(self, open_input: Callable[[], dv.io.InputBase]) -> None:
        self._open_input = open_input
        self._input: dv.io.InputBase | None = None
        self._retry_at = 0.0
        self.problem = ""
        self.connections = 0

    def poll(self) -> Iterator[EventBatch | Frame]:
        """Yields the events and frames that have arrived since the last call."""
        try:
            if self._input is None and time.monotonic() >= self._retry_at:
                self._input, self.problem = self._open_input(), ""
                self.connections += 1
            if self._input is not None:
                yield from _read(self._input)
        except EvsegError as error:
            self._disconnect(str(error))
        except Exception as error:  # C++ exceptions arrive as many kinds of error.
            self._disconnect(
                f"the camera failed ({cause_of(error)}): check its cable and udev rule, "
                "and that no other program has it"
            )

    def close(self) -> None:
        # The input has no close method. It frees the device when it is destroyed.
        self._input = None

    def _disconnect(self, problem: str) -> None:
        self.close()
        self.problem, self._retry_at = problem, time.monotonic() + _RETRY_S


def _read(camera: dv.io.InputBase) -> Iterator[EventBatch | Frame]:
    size = sensor_size(*camera.getEventResolution())
    for _ in range(_MAX_READS):
        store = camera.getNextEventBatch()
        frame = camera.getNextFrame() if camera.isFrameStreamAvailable() else None
        if store is not None and not store.isEmpty():
            yield batch_from_dv(store, size)
        if frame is not None:
            yield frame_from_dv(frame)
        if store is None and frame is None:
            if not camera.isRunning():
                raise EvsegError("the camera was unplugged, or has stopped: plug it in again")
            return
