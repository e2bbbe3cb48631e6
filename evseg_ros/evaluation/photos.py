"""Scores the pipeline on labelled pictures, filmed through the simulated sensor."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.evaluation.metrics import Overlap, overlap
from evseg_ros.pipeline import Pipeline, Result
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.settings import Settings
from evseg_ros.simulation.davis import DARK, DavisSettings, linear_light
from evseg_ros.simulation.filming import film
from evseg_ros.simulation.pictures import Picture
from evseg_ros.simulation.stills import MovingStill
from evseg_ros.windows.window import WINDOW_US

_SPEED_PX = 3.0
_END_US = 8 * WINDOW_US


@dataclass(frozen=True)
class Condition:
    sensor: DavisSettings
    frame_interval_us: int | None = WINDOW_US
    exposure_us: int = 5_000


CONDITIONS = {
    "colour": Condition(DavisSettings(colour=True)),
    "mono": Condition(DavisSettings()),
    "dark": Condition(DARK),
    "events": Condition(DavisSettings(), frame_interval_us=None),
    # The one frame's exposure has ended 25 ms before the scored window does.
    "blur": Condition(DavisSettings(), frame_interval_us=125_000, exposure_us=100_000),
}


def score_picture(
    picture: Picture, condition: Condition, settings: Settings, rng: Generator
) -> tuple[Overlap, Result]:
    """Slides the picture into place over 8 windows, in a random direction, and scores the last."""
    heading = rng.uniform(0, 2 * np.pi)
    flow = np.full(
        (*DAVIS346.shape, 2), _SPEED_PX * np.array([np.cos(heading), np.sin(heading)]), np.float32
    )
    rgb = _fit(linear_light(picture.rgb), cv2.INTER_AREA)
    items = film(
        MovingStill(rgb, flow, _END_US),
        condition.sensor,
        rng,
        end_us=_END_US,
        frame_interval_us=condition.frame_interval_us,
        exposure_us=condition.exposure_us,
    )
    result = deque(Pipeline(settings).run(items), maxlen=1)[0]
    truth = _fit(picture.instances, cv2.INTER_NEAREST_EXACT)
    valid = np.ones(truth.shape, bool)
    if picture.valid is not None:
        valid = _fit(picture.valid.view(np.uint8), cv2.INTER_NEAREST_EXACT) > 0
    return overlap(truth[valid], result.masks[valid]), result


def _fit(image: Array, interpolation: int) -> Array:
    """The largest central part with the sensor's proportions, at the sensor's size."""
    height, width = image.shape[:2]
    scale = min(width / DAVIS346.width, height / DAVIS346.height)
    left, top = (
        round((side - scale * goal) / 2)
        for side, goal in zip((width, height), DAVIS346, strict=True)
    )
    return cv2.resize(
        image[top : height - top, left : width - left], DAVIS346, interpolation=interpolation
    )
