"""Selects the frames of a recording that are to be labelled."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.inference.inputs import display_frame
from evseg_ros.offline.labelling.hints import Hints, proposed
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import Frame
from evseg_ros.sensor.recordings import read_recording, recording_name
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from evseg_ros.windows.synchronizer import Synchronizer

_WHITE = 230


@dataclass(frozen=True)
class SelectedFrame:
    """A frame to label.

    `name` joins the recording's name and the frame's stamp. `rgb` is uint8, and is brightened for
    viewing. `proposals` has the segmenter's objects, if it was asked.
    """

    name: str
    rgb: Array
    proposals: Hints = field(default_factory=dict)


def viewable(frame: Frame) -> Array:
    pixels = cv2.convertScaleAbs(display_frame(frame), alpha=_WHITE)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def select_frames(
    path: Path, settings: Settings, every_us: int, most: int, *, propose: bool
) -> tuple[list[SelectedFrame], bool]:
    """Selects up to `most` frames, and also returns whether the recording goes on past them."""
    pipeline = Pipeline(settings) if propose else None
    frames: list[SelectedFrame] = []
    due_us = None
    items = read_recording(path, settings, lambda notice: print(f"{path}: {notice}"))
    for window in Synchronizer(settings).cut(Rig().sift(items)):
        # Without a calibration nothing waits for TF, so each window gives its own result.
        result = pipeline.step(window)[-1] if pipeline else None
        if window.frame and (due_us is None or window.frame.mid_exposure_us >= due_us):
            if len(frames) == most:
                return frames, True
            name = f"{recording_name(path)}_{window.frame.mid_exposure_us}"
            frames.append(
                SelectedFrame(name, viewable(window.frame), proposed(result) if result else {})
            )
            due_us = window.frame.mid_exposure_us + every_us
    if not frames:
        raise EvsegError(f"{path}: has no frames, which SAM needs: record again with frames on")
    return frames, False
