"""Hot-pixel and noise filters. Each judges a window alone, so neither needs to warm up."""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import Window, pixel_indices

# A pixel on a thin line fires 4 times its neighbours' mean, and one of a hot pair 8 times.
_HOT_RATIO = 5
_HOT_MARGIN_EVENTS = 4
_MIN_MOTION_EVENTS = 40
_BLOCK_PX = 16
# The variance over the mean of blocks' counts: 1 for noise, and 2 once only its pairs are left.
_MIN_MOTION_DISPERSION = 4


def filter_events(
    events: Array, size: Size, *, hot_pixels: bool = True, noise: bool = True
) -> Array:
    """Removes pixels that fire far more than their neighbours, and those that fire alone."""
    if len(events) == 0 or not (hot_pixels or noise):
        return events
    indices = pixel_indices(events, size)
    counts = np.zeros(size.shape, np.float32)
    np.add.at(counts.reshape(-1), indices, np.float32(1))
    around = _block_sum(counts)
    keep = around > counts if noise else np.ones(size.shape, bool)
    # Few pixels fire often enough to be looked at.
    busy = np.flatnonzero(counts > _HOT_MARGIN_EVENTS) if hot_pixels else indices[:0]
    own = counts.take(busy)
    hot = busy[own > (around.take(busy) - own) * (_HOT_RATIO / 8) + _HOT_MARGIN_EVENTS]
    if noise and (around.take(hot) > counts.take(hot)).any():
        # A hot pixel is no company for its neighbours.
        counts.put(hot, 0)
        keep = _block_sum(counts) > counts
    keep.put(hot, False)
    return events.compress(keep.take(indices))


def shows_motion(window: Window) -> bool:
    """Whether its events gather in places, as edges make them, or fall evenly like noise."""
    if len(window.events) < _MIN_MOTION_EVENTS:
        return False
    rows, columns = (side // _BLOCK_PX for side in window.size.shape)
    if rows * columns < 2:
        return True
    off, on = window.event_frame[:, : rows * _BLOCK_PX, : columns * _BLOCK_PX]
    counts = cv2.resize(off + on, (columns, rows), interpolation=cv2.INTER_AREA) * _BLOCK_PX**2
    return bool(counts.var() > _MIN_MOTION_DISPERSION * counts.mean())


def _block_sum(counts: Array) -> Array:
    """Of each pixel and its eight neighbours."""
    kernel = np.ones(3, np.float32)
    return cv2.sepFilter2D(counts, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT)
