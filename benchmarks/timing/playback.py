"""Prepares what the stand-in driver sends: a few windows, forth and back so that no scene cuts."""

from collections.abc import Callable
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.sensor.driver_bags import CAMERA_FRAME
from evseg_ros.resources import DEMO_CLIP, shipped_file
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.sensor.rig import Rig
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US, Window

# Every packet has this many events, so a lost packet's count is known. That makes 2 M events/s.
PACKET_EVENTS = 25_000
STEP_US = WINDOW_US // 2
BASE_FRAME = "base_link"

_LIT_DEMO_WINDOWS, _MOVING_SCAN_WINDOWS = 24, 34


class DriverStep(NamedTuple):
    """Half a window: its (N, 2) `libcaer` words, and the frame and the camera's pose at its end."""

    words: Array
    pixels: Array
    pose: Transform


class Playback(NamedTuple):
    steps: list[DriverStep]
    calibration: Calibration


def demo_playback() -> Playback:
    """Plays the demo clip. It has no calibration or TF, so its camera is said to be fixed."""
    windows = _windows(shipped_file(DEMO_CLIP), Rig(), _LIT_DEMO_WINDOWS)
    pose = Transform(BASE_FRAME, CAMERA_FRAME, (0, 0, 0.4), (1, 0, 0, 0))
    calibration = Calibration(DAVIS346, (300, 0, 173, 0, 300, 130, 0, 0, 1), ())
    return Playback(_forth_and_back(windows, lambda _: pose), calibration)


def scan_playback(path: Path) -> Playback:
    """Plays an arm that repeats this recording's scan without a pause, so that maps are built."""
    windows = _windows(path, rig := Rig(), _MOVING_SCAN_WINDOWS)

    def pose_at(stamp_ns: int) -> Transform:
        pose = rig.poses.pose(CAMERA_FRAME, BASE_FRAME, stamp_ns)
        return Transform.from_matrix(BASE_FRAME, CAMERA_FRAME, pose)

    assert rig.calibration
    return Playback(_forth_and_back(windows, pose_at), rig.calibration)


def _windows(path: Path, rig: Rig, count: int) -> list[Window]:
    windows = islice(Synchronizer().cut(rig.sift(read_recording(path))), 1, count)
    return [window for window in windows if window.frame]


def _forth_and_back(windows: list[Window], pose_at: Callable[[int], Transform]) -> list[DriverStep]:
    rng = np.random.default_rng(0)
    forth: list[DriverStep] = []
    back: list[DriverStep] = []
    for earlier, window in pairwise(windows):
        assert earlier.frame
        assert window.frame
        halves = [_words(half, rng) for half in np.array_split(window.events, 2)]
        start, end = pose_at(earlier.host_ns), pose_at(window.host_ns)
        middle = pose_at((earlier.host_ns + window.host_ns) // 2)
        forth += map(DriverStep, halves, [window.frame.image] * 2, (middle, end))
        back += map(DriverStep, map(_reversed, halves), [earlier.frame.image] * 2, (start, middle))
    return forth + back[::-1]


def _words(events: Array, rng: np.random.Generator) -> Array:
    """Draws a packet in the `libcaer` encoding from these events, in their order."""
    events = events.take(np.sort(rng.integers(len(events), size=PACKET_EVENTS)))
    x, y, on = (events[name].astype(np.uint32) for name in ("x", "y", "on"))
    t_us = np.sort(rng.integers(STEP_US, size=PACKET_EVENTS))
    return np.column_stack([x << 17 | y << 2 | on << 1 | 1, t_us]).astype("<u4")


def _reversed(words: Array) -> Array:
    """Plays a packet backwards, so that each pixel's brightness changes the other way."""
    return np.column_stack([words[::-1, 0] ^ 2, words[:, 1]])
