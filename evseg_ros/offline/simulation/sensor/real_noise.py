"""Takes noise from recordings of a real camera, and adds it to the sensor model's output.

The model's noise is independent from pixel to pixel. A real sensor's is not: hot pixels come in
clusters, and the read-out leaves bands in frames.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame, Size, join_events, make_events
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.windows.filters import filter_events
from evseg_ros.windows.window import WINDOW_US, pixel_indices

# Only the start of a recording is read, which bounds the memory that a long one takes.
_MOST_ITEMS = 600
_MOST_FRAMES = 24
_MOST_WINDOWS = 80
# This limit is in 8-bit levels. A larger difference from the neighbouring pixels is an edge in the
# scene.
_MAX_RESIDUAL = 4
_MAX_SCENE_SLOPE = 2.0


@dataclass(frozen=True)
class RealNoise:
    """Samples of a real sensor's noise.

    Each of the `residuals` is one frame's (H, W) noise in 8-bit levels. Each of the `windows` is
    one window's noise events, with times from zero.
    """

    residuals: tuple[Array, ...]
    windows: tuple[Array, ...]

    @classmethod
    def read(cls, recordings: Sequence[Path]) -> "RealNoise":
        residuals: list[Array] = []
        windows: list[Array] = []
        for path in recordings:
            items = list(islice(read_recording(path), _MOST_ITEMS))
            sensed = [item for item in items if isinstance(item, EventBatch | Frame)]
            if any(item.size != DAVIS346 for item in sensed):
                raise EvsegError(f"{path}: noise must come from a sensor of 346x260 pixels")
            frames = [item for item in sensed if isinstance(item, Frame)]
            residuals += map(_residual, frames[:_MOST_FRAMES])
            batches = [item.events for item in sensed if isinstance(item, EventBatch)]
            windows += _noise_windows(join_events(batches)) if batches else []
        return cls(tuple(residuals), tuple(windows))

    def added_to_stream(
        self, items: Iterable[EventBatch | Frame], rng: Generator
    ) -> Iterator[EventBatch | Frame]:
        """Adds noise to a stream that starts at time zero, and has one batch for each window.

        The noise events come last in their batch, and the synchroniser puts them in order.
        """
        offset_px, start_us = rng.integers(DAVIS346), 0
        for item in items:
            if isinstance(item, Frame):
                yield self.added_to(item, rng)
            else:
                noise = self.events(start_us, item.size, offset_px, rng)
                yield replace(item, events=join_events([item.events, noise]))
                start_us += WINDOW_US

    def added_to(self, frame: Frame, rng: Generator) -> Frame:
        if not self.residuals:
            return frame
        residual = self.residuals[rng.integers(len(self.residuals))]
        residual = np.roll(residual, rng.integers(DAVIS346.shape).tolist(), axis=(0, 1))
        residual = residual[: frame.size.height, : frame.size.width]
        image = frame.image + 256 * (residual[..., None] if frame.image.ndim == 3 else residual)
        return replace(frame, image=image.clip(0, 2**16 - 1).astype(np.uint16))

    def events(self, start_us: int, size: Size, offset_px: Array, rng: Generator) -> Array:
        """Returns one window of noise events. The same `offset_px` gives the same hot pixels."""
        if not self.windows:
            return join_events([])
        noise = self.windows[rng.integers(len(self.windows))]
        x, y = (
            (noise[name] + offset) % side
            for name, offset, side in zip("xy", offset_px, DAVIS346, strict=True)
        )
        events = make_events(noise["t_us"] + start_us, x, y, noise["on"])
        return events.compress((x < size.width) & (y < size.height))


def _residual(frame: Frame) -> Array:
    """Returns what smoothing removes from the frame, where the scene has no detail of its own."""
    levels = (frame.image if frame.image.ndim == 2 else frame.image[..., 1]) / np.float32(256)
    smooth = cv2.GaussianBlur(levels, (0, 0), 2)
    slope = cv2.dilate(np.hypot(*np.gradient(smooth)), np.ones((5, 5), np.uint8))
    residual = levels - smooth
    return np.asarray(residual * ((slope < _MAX_SCENE_SLOPE) & (abs(residual) < _MAX_RESIDUAL)))


def _noise_windows(events: Array) -> list[Array]:
    """Returns, for each window, the events that the filters take for noise or for hot pixels."""
    if len(events) == 0:
        return []
    numbers, events["t_us"] = np.divmod(events["t_us"] - events["t_us"].min(), WINDOW_US)
    windows = []
    for number in range(min(int(numbers.max()), _MOST_WINDOWS)):
        window = events.compress(numbers == number)
        signal = pixel_indices(filter_events(window, DAVIS346), DAVIS346)
        windows.append(window.compress(~np.isin(pixel_indices(window, DAVIS346), signal)))
    return windows
