"""Footage from a camera that moves through a scene, rendered anew for each moment."""

from collections.abc import Callable
from functools import lru_cache

import cv2

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.simulation.davis import linear_light, luminance
from evseg_ros.simulation.renderer import Renderer, Viewpoint
from evseg_ros.windows.window import WINDOW_US


class Flight:
    """`path` gives the viewpoint at a time in µs. The picture moves about `speed_px` a window.

    `lens` is (H, W, 2): where each of the sensor's pixels lies in the rendered picture. `kept` is
    how many renders are remembered. A window's end is wanted for its events, frame and truth.
    """

    size = DAVIS346

    def __init__(
        self,
        renderer: Renderer,
        path: Callable[[float], Viewpoint],
        speed_px: float,
        lens: Array | None = None,
        kept: int = 2,
    ) -> None:
        self.speed_px_per_us = speed_px / WINDOW_US
        self._lens = lens
        self._picture = lru_cache(maxsize=kept)(lambda t_us: renderer.render(path(t_us)))

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        rgb = linear_light(self._picture(float(t_us)).rgb)
        if self._lens is None:
            rgb = cv2.resize(rgb, self.size, interpolation=cv2.INTER_AREA)
        else:
            rgb = cv2.remap(cv2.GaussianBlur(rgb, (0, 0), 0.5), self._lens, None, cv2.INTER_LINEAR)
        return rgb if colour else luminance(rgb)

    def instances(self, t_us: float) -> Array:
        instances = self._picture(float(t_us)).instances
        if self._lens is not None:
            return cv2.remap(instances, self._lens, None, cv2.INTER_NEAREST)
        return cv2.resize(instances, self.size, interpolation=cv2.INTER_NEAREST_EXACT)
