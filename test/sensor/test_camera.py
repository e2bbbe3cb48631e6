"""These tests need no camera. A recording, which has the same interface, stands in for it."""

from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import create_autospec

import dv_processing as dv
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.resources import DEMO_CLIP, shipped_file
from evseg_ros.sensor import camera as module
from evseg_ros.sensor.camera import Camera, open_davis
from evseg_ros.sensor.data import EventBatch, Frame, join_events
from evseg_ros.sensor.recordings import read_recording

CLIP = shipped_file(DEMO_CLIP)


def test_it_reads_what_the_file_reader_does_and_reconnects(monkeypatch):
    monkeypatch.setattr(module, "_RETRY_S", 0)
    camera, items = Camera(lambda: dv.io.MonoCameraRecording(str(CLIP))), []
    while not camera.problem:
        items += camera.poll()
    assert "unplugged" in camera.problem
    found, expected = (
        (
            join_events([item.events for item in stream if isinstance(item, EventBatch)]).tobytes(),
            [(f.mid_exposure_us, f.image.tobytes()) for f in stream if isinstance(f, Frame)],
        )
        for stream in (items, list(read_recording(CLIP)))
    )
    assert found == expected
    assert list(camera.poll())
    assert (camera.problem, camera.connections) == ("", 2)


def test_a_camera_that_will_not_open_is_reported_and_not_hammered():
    attempts = []

    def refuse():
        attempts.append(1)
        raise RuntimeError("Failed to open USB device.\nStacktrace: 0x7f")

    camera = Camera(refuse)
    assert not [item for _ in range(5) for item in camera.poll()]
    assert len(attempts) == 1
    assert "(Failed to open USB device.)" in camera.problem


@pytest.fixture
def usb(monkeypatch):
    """Returns the list of connected devices. Opening one gives a mock of the real camera class."""
    plugged, davis = [], create_autospec(dv.io.camera.DAVIS, instance=True)
    monkeypatch.setattr(dv.io.camera, "discover", lambda: plugged)
    monkeypatch.setattr(dv.io.camera, "DAVIS", lambda chosen: plugged.remove(chosen) or davis)
    return plugged


def device(serial, model="DAVIS"):
    return SimpleNamespace(
        serialNumber=serial, cameraModel=getattr(dv.io.camera.CameraModel, model)
    )


def test_the_camera_is_chosen_by_serial_and_set_to_40_hz(usb):
    with pytest.raises(EvsegError, match="plug it in"):
        open_davis("", 5_000, 25_000)
    usb += [device("00000499"), device("DXA1", "DVXPLORER"), device("00000777", "DAVIS_GEN2")]
    for serial in ("", "499"):
        with pytest.raises(EvsegError, match=r"one of '00000499', '00000777'$"):
            open_davis(serial, 5_000, 25_000)
    camera = open_davis("00000777", 5_000, 25_000)
    assert [descriptor.serialNumber for descriptor in usb] == ["00000499", "DXA1"]
    camera.setFrameInterval.assert_called_once_with(timedelta(milliseconds=25))
    camera.setFramesRunning.assert_called_once_with(True)
    open_davis("", 5_000, None).setFramesRunning.assert_called_with(False)
