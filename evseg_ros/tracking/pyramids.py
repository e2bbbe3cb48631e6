"""Shrinks frames and events into the small pictures in which motion is measured."""

from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Frame, Size
from evseg_ros.windows.window import Window

# Masks, motions and changes are all kept on this grid. A cell is about 4 pixels of a DAVIS346.
GRID = Size(88, 64)
# Each level has so many of its pixels for a cell of the grid.
LEVEL_SCALES = 2.0, 1.0, 0.5

# A frame whose mean is under this share of full scale shows much of the sensor's noise.
DARK_MEAN = 0.05

# This is a share of the finest level's slopes. Noise alone gives about 0.08.
_LEAST_COARSE_SLOPES = 0.12
_FINEST = Size(2 * GRID.width, 2 * GRID.height)
# Dimmer frames are not brightened further, because that would only amplify their noise.
_DIMMEST_MEAN = 2 * 256
# A window with fewer events than this for each pixel is not amplified further either.
_FAINTEST_EVENTS = 0.02


class Pyramid(NamedTuple):
    """A picture's levels, from fine to coarse. Each is (h, w, 3): values and slopes in x and y.

    The slopes are for each cell of the grid. `strength` is what the values were divided by: a
    frame's mean as a share of full scale, or the typical count of events.
    """

    levels: tuple[Array, ...]
    stamp_us: int
    strength: float
    is_events: bool


def shrink_frame(frame: Frame) -> Array:
    small = _shrink(frame.image).astype(np.float32)
    return cv2.cvtColor(small, cv2.COLOR_RGB2GRAY) if small.ndim == 3 else small


def frame_pyramid(small: Array, stamp_us: int) -> Pyramid:
    """Takes what `shrink_frame` gave. The square root evens out the noise of bright and dark."""
    mean = cv2.mean(small)[0]
    values: Array = small * np.float32(1 / max(mean, _DIMMEST_MEAN))
    if mean < DARK_MEAN * 2**16:
        # The sensor's pattern of columns and rows stands still, and would hold every motion back.
        values -= values.mean(axis=0) - 1
        values -= values.mean(axis=1, keepdims=True) - 1
        values = values / 2 + np.float32(0.5)
    else:
        cv2.sqrt(values, values)
    return Pyramid(_levels(values), stamp_us, mean / 2**16, is_events=False)


def shows_more_than_noise(pyramid: Pyramid) -> bool:
    """Noise has steep slopes only at the finest level, and edges have them at every level."""
    if pyramid.strength >= DARK_MEAN:
        return True
    fine, coarse = (cv2.meanStdDev(pyramid.levels[at])[1][1:].sum() for at in (0, -1))
    return bool(coarse > _LEAST_COARSE_SLOPES * fine)


def event_pyramid(window: Window) -> Pyramid:
    """Polarity is left out, because it flips whenever the motion turns round."""
    counts: Array = cv2.GaussianBlur(_shrink(cv2.add(*window.event_frame)), (5, 5), 0)
    typical = cv2.norm(counts) / np.sqrt(counts.size)
    counts *= np.float32(1 / max(typical, _FAINTEST_EVENTS))
    values = cv2.sqrt(counts + np.float32(0.25))
    return Pyramid(_levels(values), (window.start_us + window.end_us) // 2, typical, is_events=True)


def values_on_grid(pyramid: Pyramid) -> Array:
    return cv2.extractChannel(pyramid.levels[LEVEL_SCALES.index(1)], 0)


def enlargement(small: Size, large: Size) -> Array:
    """Returns the 3x3 matrix from the pixels of a picture to those of the same one, resized."""
    x, y = large.width / small.width, large.height / small.height
    return np.array([[x, 0, x / 2 - 0.5], [0, y, y / 2 - 0.5], [0, 0, 1]])


def quick_median(values: Array) -> float:
    """Returns the upper median, in a fifth of `np.median`'s time."""
    return float(np.sort(values, axis=None).item(values.size // 2))


def _shrink(image: Array) -> Array:
    while image.shape[1] > 1.5 * _FINEST.width and image.shape[0] > 1.2 * _FINEST.height:
        image = cv2.pyrDown(image)
    return cv2.resize(image, _FINEST)


def _levels(values: Array) -> tuple[Array, ...]:
    levels: list[Array] = []
    for scale in LEVEL_SCALES:
        values = cv2.pyrDown(values) if levels else values
        slopes = (cv2.Sobel(values, -1, x, 1 - x, scale=scale / 8) for x in (1, 0))
        levels.append(cv2.merge([values, *slopes]))
    return tuple(levels)
