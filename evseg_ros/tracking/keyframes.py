"""Keeps the latest windows, and makes a detector's input from them."""

import time
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from evseg_ros.inference.detector import Detection, Detector
from evseg_ros.inference.inputs import InputEncoder
from evseg_ros.tracking.frame_average import DarkFrames, EarlierFrame, averaged
from evseg_ros.tracking.image_quality import image_quality, sharpness
from evseg_ros.tracking.motion import MotionEstimator
from evseg_ros.tracking.templates import MaskTemplate, masks_of_logits
from evseg_ros.windows.window import MAX_FRAME_AGE_US, WINDOW_US, Window


class KeyframeResult(NamedTuple):
    """A detection, with a template for each of its candidates and the CPU time that it took."""

    detection: Detection
    templates: list[MaskTemplate]
    seconds: float


class DetectorInput(NamedTuple):
    """A keyframe, which is the last of `windows`. It never changes, so any thread may use it."""

    windows: tuple[Window, ...]
    earlier_frames: list[EarlierFrame]

    def detect(self, detector: Detector, min_score: float) -> KeyframeResult:
        started, encoder = time.thread_time(), InputEncoder(detector.model.input_size)
        *before, window = self.windows
        for earlier in before:
            encoder.remember(earlier)
        if window.frame and self.earlier_frames:
            window = replace(window, frame=averaged(window.frame, self.earlier_frames))
        detection = detector.detect(encoder.encode(window), min_score)
        templates = [MaskTemplate.of(mask) for mask in masks_of_logits(detection.candidates.logits)]
        return KeyframeResult(detection, templates, time.thread_time() - started)


class RecentWindows:
    """Takes the windows of one stream in order, each after `motion` has taken it."""

    def __init__(self, motion: MotionEstimator) -> None:
        self.motion, self._dark_frames = motion, DarkFrames()
        self._windows: deque[Window] = deque(maxlen=MAX_FRAME_AGE_US // WINDOW_US + 2)
        self._quality: float | None = None

    @property
    def newest(self) -> Window:
        return self._windows[-1]

    @property
    def has_new_frame(self) -> bool:
        *before, window = self._windows
        earlier = before[-1].frame if before else None
        return window.frame is not None and (
            earlier is None or earlier.mid_exposure_us != window.frame.mid_exposure_us
        )

    @property
    def quality(self) -> float:
        if self._quality is None:
            self._quality = image_quality(self.newest, self.motion, len(self._dark_frames))
        return self._quality

    @property
    def sharpness(self) -> float:
        return sharpness(self.newest, self.motion)

    def add(self, window: Window) -> None:
        self._windows.append(window)
        self._quality = None
        self._dark_frames.note_window(window.frame, self.motion.pictures.frame)

    def keyframe(self) -> DetectorInput:
        return DetectorInput(tuple(self._windows), self._dark_frames.earlier(self.motion.path))
