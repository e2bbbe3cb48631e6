"""Encodes windows as the networks' inputs, for the pipeline and for training alike."""

from collections import deque

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame, Size
from evseg_ros.windows.window import MAX_FRAME_AGE_US, Window, pixel_indices, polarity_signs

# Model files record this name. Any change to what this module computes needs a new one.
NORMALISATION = "sqrt-frame/softsign-events/1"
IMAGE_CHANNELS = 3
EVENT_CHANNELS = 3
VOXEL_BINS = 5
VOXEL_STRIDE = 2
FRAMELESS_HISTORY_US = 75_000

_WHITE_PERCENTILE = 0.95
_MIN_WHITE_LEVEL = 4 * 256
_MAX_BRIGHTNESS = 1.5


def white_level(frame: Frame) -> float:
    """Returns the 95th percentile of the frame's values, which stands for white."""
    sample = frame.image[::4, ::4].flatten()
    rank = int(_WHITE_PERCENTILE * (len(sample) - 1))
    return float(np.partition(sample, rank)[rank])


def display_frame(frame: Frame) -> Array:
    """Returns the frame as float32, scaled so that white is near 1, with a gamma of 2."""
    white = max(white_level(frame), _MIN_WHITE_LEVEL)
    image: Array = np.multiply(frame.image, np.float32(1 / white), dtype=np.float32)
    np.sqrt(image, out=image)
    return image.clip(0, _MAX_BRIGHTNESS, out=image)


def resize(image: Array, size: Size, out: Array | None = None) -> Array:
    """Resizes bilinearly, or by area averaging where bilinear sampling would skip pixels."""
    shrinks = image.shape[1] > 1.5 * size.width
    return cv2.resize(
        image, size, out, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    )


def encode_voxels(window: Window, input_size: Size) -> Array:
    """Returns the tracker network's voxel grid input, of shape (5, H/2, W/2)."""
    size = Size(input_size.width // VOXEL_STRIDE, input_size.height // VOXEL_STRIDE)
    grid = window.voxel_grid(VOXEL_BINS, size).reshape(-1, size.width)
    # A finer sensor gives more events for the same motion.
    grid *= np.float32(np.prod(input_size) / np.prod(window.size))
    return _softsign(grid).reshape(VOXEL_BINS, *size.shape)


def _softsign(counts: Array, *, is_signed: bool = True) -> Array:
    """Replaces each count x by 2x / (|x| + 2), in place."""
    divisor = (np.abs(counts) if is_signed else counts) + np.float32(2)
    return cv2.divide(counts, divisor, counts, scale=2)


class InputEncoder:
    """An encoder of consecutive windows as the inputs `image` and `events`.

    `image` is (3, H, W), and holds the frame, or zeros if there is none. `events` is (3, H, W). It
    holds the window's OFF counts, its ON counts, and the net change since the frame was exposed.
    When the frame is old, that last channel tells the network where edges have moved to.
    """

    def __init__(self, size: Size) -> None:
        self._size = size
        self._history: deque[Window] = deque()
        self._frame: Frame | None = None
        self._image = self._encode_frame(None)

    def remember(self, window: Window) -> None:
        """Adds a window to the history of events without encoding it."""
        if self._history and self._history[-1] is window:
            return
        self._history.append(window)
        while self._history[0].end_us <= window.end_us - MAX_FRAME_AGE_US:
            self._history.popleft()

    def encode(self, window: Window, counted: Window | None = None) -> dict[str, Array]:
        """Returns the inputs for this window.

        If `counted` is given, the OFF and ON counts come from it. It may span several windows.
        """
        self.remember(window)
        if window.frame is not self._frame:
            self._frame, self._image = window.frame, self._encode_frame(window.frame)
        since_us = (
            window.frame.mid_exposure_us if window.frame else window.end_us - FRAMELESS_HISTORY_US
        )
        events = np.empty((EVENT_CHANNELS, *self._size.shape), np.float32)
        for counts, encoded in zip((counted or window).event_frame, events, strict=False):
            _softsign(resize(counts, self._size, encoded), is_signed=False)
        if since_us < window.end_us:
            _softsign(resize(self._change_since(since_us, window.size), self._size, events[2]))
        else:
            events[2] = 0
        return {"image": self._image, "events": events}

    def _change_since(self, since_us: int, size: Size) -> Array:
        change = np.zeros(size.shape, np.float32)
        for window in self._history:
            if window.end_us <= since_us:
                continue
            if window.start_us >= since_us:
                change += window.event_frame[1]
                change -= window.event_frame[0]
            else:
                later = window.events.compress(window.events["t_us"] >= since_us)
                np.add.at(change.reshape(-1), pixel_indices(later, size), polarity_signs(later))
        return change

    def _encode_frame(self, frame: Frame | None) -> Array:
        shape = IMAGE_CHANNELS, *self._size.shape
        if frame is None:
            return np.zeros(shape, np.float32)
        image, planes = resize(display_frame(frame), self._size), np.empty(shape, np.float32)
        image -= np.float32(0.6)
        image *= np.float32(4)
        planes[:] = image if image.ndim == 2 else image.transpose(2, 0, 1)
        return planes
