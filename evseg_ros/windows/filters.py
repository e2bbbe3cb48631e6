"""Filters out hot pixels and noise, and tells motion from noise.

Each filter looks at one window alone, so neither needs time to warm up.
"""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import Window, pixel_indices

# A pixel on a thin line fires 4 times as often as the mean of its neighbours, and one of two
# adjacent hot pixels fires 8 times as often. This ratio lies between the two.
_HOT_RATIO = 5
_HOT_MARGIN_EVENTS = 4
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_NEIGHBOUR_STEPS = np.argwhere(_NEIGHBOURS) - 1
_MIN_MOTION_EVENTS = 40
_BLOCK_PX = 16
# Dispersion is the variance of the blocks' event counts over their mean. It is 1 for noise, and 2
# for filtered noise, of which only pairs are left.
_MIN_MOTION_DISPERSION = 4


def filter_events(
    events: Array, size: Size, *, hot_pixels: bool = True, noise: bool = True
) -> Array:
    """Drops the events of pixels that fire far more than their neighbours, or that fire alone."""
    if len(events) == 0 or not (hot_pixels or noise):
        return events
    # With a blank border, every pixel has its eight neighbours at the same offsets.
    padded = Size(size.width + 2, size.height + 2)
    indices, first = pixel_indices(events, padded), padded.width + 1
    # The narrowest type that can hold the counts keeps them in the CPU cache.
    one = np.min_scalar_type(len(events)).type(1)
    counts = np.zeros(padded.width * padded.height, one.dtype)
    np.add.at(counts[first:], indices, one)
    hot = _hot_pixels(counts, padded.width) if hot_pixels else indices[:0]
    keep = counts > 0
    keep[hot] = False
    if noise:
        # Hot pixels are already removed, so they do not count as active neighbours.
        keep &= (
            cv2.dilate(keep.view(np.uint8).reshape(padded.shape), _NEIGHBOURS).view(bool).ravel()
        )
    return events.compress(keep[first:].take(indices))


def _hot_pixels(counts: Array, width: int) -> Array:
    """Returns the hot pixels, as indices into the flattened `counts`, whose border is blank."""
    # Only the few pixels that fire often enough need their neighbours summed.
    busy = np.flatnonzero(counts > _HOT_MARGIN_EVENTS)
    neighbours = counts.take(np.add.outer(_NEIGHBOUR_STEPS @ (width, 1), busy))
    # The neighbours cannot have more events than the window, so their sum fits the type too.
    limits = neighbours.sum(axis=0, dtype=counts.dtype) * (_HOT_RATIO / 8) + _HOT_MARGIN_EVENTS
    return busy.compress(counts.take(busy) > limits)


def shows_motion(window: Window) -> bool:
    """Says whether a window's events cluster, as moving edges make them, unlike even noise."""
    if len(window.events) < _MIN_MOTION_EVENTS:
        return False
    rows, columns = (side // _BLOCK_PX for side in window.size.shape)
    if rows * columns < 2:
        return True
    off, on = window.event_frame[:, : rows * _BLOCK_PX, : columns * _BLOCK_PX]
    counts = cv2.resize(off + on, (columns, rows), interpolation=cv2.INTER_AREA) * _BLOCK_PX**2
    return bool(counts.var() > _MIN_MOTION_DISPERSION * counts.mean())
