"""The conditions of `evseg evaluate --filmed-as`, with those that only the benchmarks use."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from numpy.random import Generator

from evseg_ros.offline.evaluation import photos
from evseg_ros.offline.evaluation.photos import END_US, Condition
from evseg_ros.offline.simulation.sensor.davis import DavisSettings, LowLight, RadianceSource
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.windows.window import WINDOW_US


@dataclass(frozen=True)
class Ablation(Condition):
    """A condition that withholds the events, or the frames after `last_frame_us`."""

    has_events: bool = True
    last_frame_us: float = math.inf

    def film(
        self, source: RadianceSource, rng: Generator, end_us: int = END_US
    ) -> Iterator[EventBatch | Frame]:
        for item in super().film(source, rng, end_us):
            if isinstance(item, EventBatch):
                if self.has_events:
                    yield item
            elif item.mid_exposure_us <= self.last_frame_us:
                yield item


_SHIPPED = photos.CONDITIONS
# The conditions are in the order of the table's rows.
CONDITIONS = {
    **{name: _SHIPPED[name] for name in ("colour", "mono", "dark", "events", "blur")},
    "blur, frames alone": Ablation(**vars(_SHIPPED["blur"]), has_events=False),
    "dark, frames alone": Ablation(**vars(_SHIPPED["dark"]), has_events=False),
    "old frame": Ablation(**vars(_SHIPPED["mono"]), last_frame_us=END_US - 7 * WINDOW_US),
    "at rest": replace(_SHIPPED["mono"], speed_px=0),
    "flicker": _SHIPPED["flicker"],
    # Each value is the middle of its range in the paper's training recipe.
    "paper's low light": Condition(DavisSettings(low_light=LowLight(0.95, 0.75, 8, 0.025))),
}
