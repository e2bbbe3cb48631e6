"""Renders a scene anew for each moment, from a camera that moves through it."""

import math
from collections.abc import Callable
from functools import lru_cache

import cv2

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.scenes.renderer import Renderer, Viewpoint
from evseg_ros.offline.simulation.sensor.davis import linear_light, luminance
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.windows.window import WINDOW_US


class MovingCamera:
    """A radiance source that follows a camera trajectory through a rendered scene.

    `path` gives the viewpoint at a time in µs. The picture moves by about `speed_px` a window.
    `lens` is (H, W, 2), and says where each of the sensor's pixels lies in the rendered picture.

    The last `kept` renders are cached, because the events, the frame and the true mask all need the
    one at a window's end. From `still_from_us` on nothing moves, so one render serves.
    """

    size = DAVIS346

    def __init__(
        self,
        renderer: Renderer,
        path: Callable[[float], Viewpoint],
        speed_px: float,
        lens: Array | None = None,
        kept: int = 2,
        still_from_us: float = math.inf,
    ) -> None:
        self.speed_px_per_us = speed_px / WINDOW_US
        self._lens = lens
        render = lru_cache(maxsize=kept)(lambda t_us: renderer.render(path(t_us)))
        self._render, self._still_from_us = render, still_from_us

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        rgb = light_on_sensor(self._picture(t_us).rgb, self._lens)
        return rgb if colour else luminance(rgb)

    def instances(self, t_us: float) -> Array:
        return self._on_sensor(self._picture(t_us).instances)

    def depth_m(self, t_us: float) -> Array:
        depth_m = self._picture(t_us).depth_m
        assert depth_m is not None
        return self._on_sensor(depth_m)

    def _picture(self, t_us: float) -> Picture:
        return self._render(float(min(t_us, self._still_from_us)))

    def _on_sensor(self, values: Array) -> Array:
        if self._lens is not None:
            return cv2.remap(values, self._lens, None, cv2.INTER_NEAREST)
        return cv2.resize(values, self.size, interpolation=cv2.INTER_NEAREST_EXACT)


def light_on_sensor(srgb: Array, lens: Array | None) -> Array:
    """Returns the linear RGB light that a render gives. `lens` is as for `MovingCamera`."""
    rgb = linear_light(srgb)
    if lens is None:
        return cv2.resize(rgb, DAVIS346, interpolation=cv2.INTER_AREA)
    return cv2.remap(cv2.GaussianBlur(rgb, (0, 0), 0.5), lens, None, cv2.INTER_LINEAR)
