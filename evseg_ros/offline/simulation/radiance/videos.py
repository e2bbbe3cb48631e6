"""Plays an ordinary video, and interpolates between its frames by optical flow."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.radiance.stills import pixel_grid, warp
from evseg_ros.offline.simulation.sensor.davis import linear_light, luminance
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import WINDOW_US


class Video:
    """A radiance source that shows one uint8 sRGB frame at the end of each window."""

    speed_px_per_us = 8 / WINDOW_US

    def __init__(self, frames: Sequence[Array]) -> None:
        self._frames = frames
        self.size = Size(frames[0].shape[1], frames[0].shape[0])
        self._flows = lru_cache(maxsize=2)(self._measure_flows)

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        position = np.clip(t_us / WINDOW_US - 1, 0, len(self._frames) - 1)
        index = min(int(position), len(self._frames) - 2)
        share = float(position - index)
        earlier, later = (
            warp(linear_light(frame), pixel_grid(self.size) - np.float32(gone) * flow)
            for frame, flow, gone in zip(
                self._frames[index : index + 2], self._flows(index), (share, 1 - share), strict=True
            )
        )
        rgb = cv2.addWeighted(earlier, 1 - share, later, share, 0)
        return rgb if colour else luminance(rgb)

    def _measure_flows(self, index: int) -> tuple[Array, Array]:
        """Returns the flow from this frame to the next, and the flow back."""
        earlier, later = (luminance(frame) for frame in self._frames[index : index + 2])
        matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        return matcher.calc(earlier, later, None), matcher.calc(later, earlier, None)  # type: ignore[call-overload]
