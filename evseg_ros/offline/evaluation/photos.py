"""Scores the pipeline on labelled pictures, filmed through the simulated sensor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.evaluation.metrics import Overlap, overlap
from evseg_ros.offline.simulation.datasets.pictures import Picture, fit_to_sensor, read_picture
from evseg_ros.offline.simulation.radiance.stills import MovingStill
from evseg_ros.offline.simulation.radiance.videos import Video
from evseg_ros.offline.simulation.sensor.davis import (
    DARK,
    DavisSettings,
    LowLight,
    RadianceSource,
    linear_light,
)
from evseg_ros.offline.simulation.sensor.filming import film
from evseg_ros.pipeline import Pipeline, Result
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US

# By the last of so many windows, the large model's first detection has taken effect.
END_US = 24 * WINDOW_US


@dataclass(frozen=True)
class Condition:
    sensor: DavisSettings
    frame_interval_us: int | None = WINDOW_US
    exposure_us: int = 5_000
    speed_px: float = 3.0
    has_events: bool = True
    last_frame_us: float = np.inf

    def film(
        self, footage: RadianceSource, rng: Generator, end_us: int = END_US
    ) -> Iterator[EventBatch | Frame]:
        for item in film(
            footage,
            self.sensor,
            rng,
            end_us=end_us,
            frame_interval_us=self.frame_interval_us,
            exposure_us=self.exposure_us,
        ):
            if isinstance(item, EventBatch):
                yield from [item] * self.has_events
            elif item.mid_exposure_us <= self.last_frame_us:
                yield item


# At 10 Hz, the scored window gets a frame whose mid-exposure was 100 ms before.
_BLUR = Condition(DavisSettings(), frame_interval_us=100_000, exposure_us=100_000)
CONDITIONS = {
    "colour": Condition(DavisSettings(colour=True)),
    "mono": Condition(DavisSettings()),
    "dark": Condition(DARK),
    "events": Condition(DavisSettings(), frame_interval_us=None),
    "blur": _BLUR,
    "blur, frames alone": replace(_BLUR, has_events=False),
    "dark, frames alone": Condition(DARK, has_events=False),
    "old frame": Condition(DavisSettings(), last_frame_us=END_US - 7 * WINDOW_US),
    "at rest": Condition(DavisSettings(), speed_px=0),
    "flicker": Condition(DavisSettings(flicker_depth=0.15)),
    # The middle of each of the recipe's ranges.
    "paper's low light": Condition(DavisSettings(low_light=LowLight(0.95, 0.75, 8, 0.025))),
}


def slide(rgb: Array, condition: Condition, rng: Generator) -> MovingStill:
    """Linear light that slides in a random direction, and is in its place at `END_US`."""
    heading = rng.uniform(0, 2 * np.pi)
    step_px = condition.speed_px * np.array([np.cos(heading), np.sin(heading)])
    return MovingStill(rgb, np.full((*rgb.shape[:2], 2), step_px, np.float32), END_US)


def watch(
    footage: RadianceSource, condition: Condition, settings: Settings, rng: Generator
) -> list[Result]:
    """Films the footage, and runs the pipeline on it."""
    return list(Pipeline(settings).run(condition.film(footage, rng)))


def score_picture(
    picture: Picture, condition: Condition, settings: Settings, rng: Generator
) -> tuple[Overlap, Result]:
    """Scores the last window, which is when the picture has come into place."""
    footage = slide(light_on_sensor(picture), condition, rng)
    result = watch(footage, condition, settings, rng)[-1]
    truth, valid = on_sensor(picture)
    return overlap(truth[valid], result.masks[valid]), result


def light_on_sensor(picture: Picture) -> Array:
    return fit_to_sensor(linear_light(picture.rgb), cv2.INTER_AREA)


def on_sensor(picture: Picture) -> tuple[Array, Array]:
    """Its instances, and where they hold."""
    valid = np.ones(picture.instances.shape, bool) if picture.valid is None else picture.valid
    truth, kept = (
        fit_to_sensor(layer, cv2.INTER_NEAREST_EXACT)
        for layer in (picture.instances, valid.view(np.uint8))
    )
    return truth, kept > 0


def video_on_sensor(paths: Iterable[Path]) -> tuple[Video, list[tuple[Array, Array]]]:
    """Of its frames' files. Also what `on_sensor` gives for each."""
    frames, labels = [], []
    for picture in map(read_picture, paths):
        frames.append(fit_to_sensor(picture.rgb, cv2.INTER_AREA))
        labels.append(on_sensor(picture))
    return Video(frames), labels
