"""Fits labelled pictures to the simulated sensor, and sets the conditions of their filming."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.datasets.pictures import Picture, fit_to_sensor, read_picture
from evseg_ros.offline.simulation.radiance.stills import MovingStill
from evseg_ros.offline.simulation.radiance.videos import Video
from evseg_ros.offline.simulation.sensor.davis import (
    DARK,
    DavisSettings,
    RadianceSource,
    linear_light,
)
from evseg_ros.offline.simulation.sensor.filming import film
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.windows.window import WINDOW_US

# A photo is scored at this time, by which the large model's first detection has taken effect.
END_US = 24 * WINDOW_US


@dataclass(frozen=True)
class Condition:
    """A way to film a picture.

    A `frame_interval_us` of None turns the frames off. `speed_px` is in pixels for each window.
    """

    sensor: DavisSettings
    frame_interval_us: int | None = WINDOW_US
    exposure_us: int = 5_000
    speed_px: float = 3.0

    def film(
        self, source: RadianceSource, rng: Generator, end_us: int = END_US
    ) -> Iterator[EventBatch | Frame]:
        return film(
            source,
            self.sensor,
            rng,
            end_us=end_us,
            frame_interval_us=self.frame_interval_us,
            exposure_us=self.exposure_us,
        )


CONDITIONS = {
    "colour": Condition(DavisSettings(colour=True)),
    "mono": Condition(DavisSettings()),
    "dark": Condition(DARK),
    "events": Condition(DavisSettings(), frame_interval_us=None),
    # At 10 Hz, the scored window gets a frame whose mid-exposure was 100 ms before.
    "blur": Condition(DavisSettings(), frame_interval_us=100_000, exposure_us=100_000),
    "flicker": Condition(DavisSettings(flicker_depth=0.15)),
}


def slide(rgb: Array, condition: Condition, rng: Generator) -> MovingStill:
    """Slides an image of linear light in a random direction, to reach its place at `END_US`."""
    heading = rng.uniform(0, 2 * np.pi)
    step_px = condition.speed_px * np.array([np.cos(heading), np.sin(heading)])
    return MovingStill(rgb, np.full((*rgb.shape[:2], 2), step_px, np.float32), END_US)


def light_of_picture(picture: Picture) -> Array:
    """Returns the picture's linear RGB light, at the sensor's size."""
    return fit_to_sensor(linear_light(picture.rgb), cv2.INTER_AREA)


def labels_on_sensor(picture: Picture) -> tuple[Array, Array]:
    """Returns the (H, W) instance ids at the sensor's size, and a mask of where they are valid."""
    valid = np.ones(picture.instances.shape, bool) if picture.valid is None else picture.valid
    truth, kept = (
        fit_to_sensor(layer, cv2.INTER_NEAREST_EXACT)
        for layer in (picture.instances, valid.view(np.uint8))
    )
    return truth, kept > 0


def video_on_sensor(paths: Iterable[Path]) -> tuple[Video, list[tuple[Array, Array]]]:
    """Reads a video from its frames' files, with what `labels_on_sensor` gives for each frame."""
    frames, labels = [], []
    for picture in map(read_picture, paths):
        frames.append(fit_to_sensor(picture.rgb, cv2.INTER_AREA))
        labels.append(labels_on_sensor(picture))
    return Video(frames), labels
