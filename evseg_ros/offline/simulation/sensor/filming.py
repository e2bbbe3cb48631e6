"""Films source as a stream, the way that a camera delivers it."""

from collections.abc import Iterator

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
    """From time zero to `end_us`, a whole number of windows. No interval means no frames."""
    davis = Davis(source, settings, rng)
    next_frame_us = frame_interval_us
    for now_us in range(WINDOW_US, end_us + 1, WINDOW_US):
        events = davis.events_until(now_us)
        yield EventBatch(events.take(events["t_us"].argsort(kind="stable")), source.size)
        while frame_interval_us and next_frame_us and next_frame_us <= now_us:
            yield davis.frame(next_frame_us, exposure_us)
            next_frame_us += frame_interval_us
