"""Films a radiance source as a stream of events and frames, the way that a camera delivers it."""

from collections import deque
from collections.abc import Iterable, Iterator

from numpy.random import Generator

from evseg_ros.offline.simulation.sensor.davis import Davis, DavisSettings, RadianceSource
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.windows.window import WINDOW_US


def film(
    source: RadianceSource,
    settings: DavisSettings,
    rng: Generator,
    *,
    end_us: int,
    frame_interval_us: int | None = WINDOW_US,
    exposure_us: int = 5_000,
) -> Iterator[EventBatch | Frame]:
    """Films from time zero to `end_us`, with frames at a steady pace or, without one, none."""
    frame_times_us = steady_frame_times(frame_interval_us, end_us)
    return film_with_frames_at(source, settings, rng, end_us, frame_times_us, exposure_us)


def steady_frame_times(interval_us: int | None, end_us: int) -> range:
    """Returns the multiples of the interval up to `end_us`. Zero or None gives no times."""
    return range(interval_us, end_us + 1, interval_us) if interval_us else range(0)


def film_with_frames_at(
    source: RadianceSource,
    settings: DavisSettings,
    rng: Generator,
    end_us: int,
    frame_times_us: Iterable[int],
    exposure_us: int,
) -> Iterator[EventBatch | Frame]:
    """Yields each window's events as one batch, and then the frames that are due.

    `end_us` is a whole number of windows. `frame_times_us` has the middle of each exposure, in
    rising order.
    """
    davis, due_us = Davis(source, settings, rng), deque(frame_times_us)
    for now_us in range(WINDOW_US, end_us + 1, WINDOW_US):
        yield davis.batch_until(now_us)
        while due_us and due_us[0] <= now_us:
            yield davis.frame(due_us.popleft(), exposure_us)
