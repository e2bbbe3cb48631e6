"""Cuts a filmed stream into training windows, with the synchroniser that the robot runs."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from evseg_ros.sensor.data import EventBatch, Frame, Size, make_events
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US, Window


def training_windows(
    items: Iterable[EventBatch | Frame], size: Size, end_us: int
) -> Iterator[Window]:
    """Yields the windows from time zero to `end_us`, which end where the labels are known.

    The synchroniser's windows run from the first data to the last, and they start a whole window
    before an early frame. A single event before the stream and another after it therefore hold
    them to multiples of `WINDOW_US`. The two windows with those events are left out.
    """
    stream = chain([_single_event(-WINDOW_US, size)], items, [_single_event(end_us, size)])
    return (window for window in Synchronizer().cut(stream) if 0 <= window.start_us < end_us)


def _single_event(t_us: int, size: Size) -> EventBatch:
    return EventBatch(make_events(*np.array([[t_us], [0], [0], [0]])), size)
