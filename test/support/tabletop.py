"""A drawn table with things that move on it, filmed through the simulated sensor."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.offline.simulation.sensor.davis import DavisSettings
from evseg_ros.offline.simulation.sensor.filming import film
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US


@dataclass(frozen=True)
class Thing:
    """`place` gives its middle at a time in windows. Things of one `look` are identical."""

    place: Callable[[float], tuple[float, float]]
    look: int = 0
    radius: int = 22

    def layers(self, window):
        """Its cover and its shading, over the whole picture."""
        rng, side = np.random.default_rng(self.look), 2 * self.radius + 3
        cover = np.zeros((side, side), np.float32)
        if self.look % 2:
            cover[self.radius // 3 : -self.radius // 3, 1:-1] = 1
        else:
            cv2.circle(cover, (side // 2, side // 2), self.radius, 1, -1)
        shading = cv2.resize(rng.uniform(0.04, 0.3, (4, 4)).astype(np.float32), (side, side))
        x, y = np.subtract(self.place(window), side // 2)
        placing = np.array([[1.0, 0, x], [0, 1, y]])
        return [cv2.warpAffine(layer, placing, DAVIS346) for layer in (cover, shading)]


def moving(x, y, dx=0.0, dy=0.0, **traits):
    return Thing(lambda window: (x + dx * window, y + dy * window), **traits)


@dataclass(frozen=True)
class Tabletop:
    things: list[Thing]
    size = DAVIS346
    speed_px_per_us = 3 / WINDOW_US

    def light(self, t_us, *, colour=False):
        light = np.full(DAVIS346.shape, 0.7, np.float32)
        for thing in self.things:
            cover, shading = thing.layers(t_us / WINDOW_US)
            light *= 1 - 0.4 * cv2.blur(np.roll(cover, (3, 3), (0, 1)), (9, 9))
            light += (shading - light) * cover
        return light

    def truth(self, result_index):
        """Things are numbered from 1."""
        labels = np.zeros(DAVIS346.shape, np.uint16)
        for number, thing in enumerate(self.things, start=1):
            labels[thing.layers(result_index + 1)[0] > 0.5] = number
        return labels


def filmed(footage, windows, **camera):
    rng = np.random.default_rng(0)
    return list(film(footage, DavisSettings(**camera), rng, end_us=windows * WINDOW_US))


def track(items, prompts=None, **settings):
    """Each window's result. `prompts` maps a window's index to what is sent just before it."""
    pipeline, results = Pipeline(Settings(**{"mode": "egmm"} | settings)), []
    for index, window in enumerate(pipeline.synchronizer.cut(items)):
        for prompt in (prompts or {}).get(index, []):
            pipeline.perception.prompt(prompt)
        results += pipeline.step(window)
    return results


def stamp_of(result_index):
    return WINDOW_US * (result_index + 1)


def ids(result):
    return {each.id for each in result.objects}
