"""Sets a still picture in motion, so that the sensor model can film it."""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.sensor.davis import luminance
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import WINDOW_US


@cache
def pixel_grid(size: Size) -> Array:
    """Returns each pixel's x and y, as (H, W, 2) float32."""
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))


def warp(image: Array, sources: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
    return cv2.remap(image, sources, None, interpolation, borderMode=cv2.BORDER_REFLECT)


@dataclass(frozen=True)
class MovingStill:
    """A radiance source that moves a picture at a steady speed.

    At `still_us` its light equals `rgb`, which is (H, W, 3) and linear. `flow` is (H, W, 2), in
    pixels a window. The pixels of `mover`, an (H, W) mask, slide over the others at a further
    `mover_flow`.
    """

    rgb: Array
    flow: Array
    still_us: int
    mover: Array | None = None
    mover_flow: tuple[float, float] = (0.0, 0.0)

    @property
    def size(self) -> Size:
        return Size(self.rgb.shape[1], self.rgb.shape[0])

    @cached_property
    def speed_px_per_us(self) -> float:
        fastest = np.linalg.norm(self.flow[::16, ::16], axis=2).max()
        return float(fastest + np.hypot(*self.mover_flow)) / WINDOW_US

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        windows = float(t_us - self.still_us) / WINDOW_US
        sources = cv2.scaleAdd(self.flow, -windows, pixel_grid(self.size))
        behind, *mover = self._colour_layers if colour else self._grey_layers
        light = warp(behind, sources)
        if mover:
            shift = np.multiply(self.mover_flow, -windows)
            sources = cv2.transform(sources, np.column_stack([np.eye(2), shift]))
            front, cover = (warp(layer, sources) for layer in mover)
            light += (front - light) * cover
        return light

    @cached_property
    def _grey_layers(self) -> list[Array]:
        return self._layers(luminance(self.rgb))

    @cached_property
    def _colour_layers(self) -> list[Array]:
        return self._layers(self.rgb)

    def _layers(self, image: Array) -> list[Array]:
        if self.mover is None:
            return [image]
        cover: Array = self.mover.astype(np.float32)
        cover = cover if image.ndim == 2 else cv2.merge([cover] * 3)
        # What the mover hides is unknown, so its surroundings are smeared into the hole.
        known = 1 - cv2.dilate(cover, np.ones((3, 3), np.uint8))
        smeared = cv2.blur(image * known, (41, 41)) / (cv2.blur(known, (41, 41)) + 1e-3)
        return [image + (smeared.clip(0) - image) * cover, image, cover]


def camera_flow(rng: Generator, size: Size, speed_px: float, depth_m: Array | None) -> Array:
    """Returns the (H, W, 2) flow of a random camera motion of about `speed_px` a window.

    The camera slides, pans, rolls and approaches.
    """
    coarse = Size(size.width // 8, size.height // 8)
    x, y = (pixel_grid(coarse) / np.float32(coarse.width / 2) - (1, coarse.height / coarse.width)).T
    nearness = 1.0 if depth_m is None else 1 / cv2.resize(depth_m, coarse).T.clip(0.05)
    nearness = np.minimum(nearness / np.median(nearness), 2.5)
    slide_x, slide_y, pan_x, pan_y, approach, roll = rng.normal(size=6) * np.repeat(
        [rng.choice([0.1, 1, 1]), rng.choice([0, 0.3, 1]), rng.choice([0, 0.3, 1.5])], 2
    )
    flow = np.dstack(
        [
            ((slide_x + approach * x) * nearness + pan_x - roll * y).T,
            ((slide_y + approach * y) * nearness + pan_y + roll * x).T,
        ]
    )
    flow *= speed_px / np.linalg.norm(flow, axis=2).mean()
    return cv2.resize(flow.astype(np.float32), size)
