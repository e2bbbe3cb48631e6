"""Keeps the worst windows of a run, and draws them for the report."""

import cv2
import numpy as np

from evseg_ros.offline.evaluation.cases import Truth
from evseg_ros.output.overlay import draw_overlay
from evseg_ros.output.page import embedded_jpeg
from evseg_ros.pipeline import Result

_WORST_KEPT = 3
# Neighbouring windows look alike, so only the worst of each stretch of this many is kept.
_STRETCH_WINDOWS = 10
_PICTURE_WIDTH_PX = 700


class WorstWindows:
    def __init__(self) -> None:
        self._by_stretch: dict[int, tuple[float, Result, Truth]] = {}

    def consider(self, score: float, index: int, result: Result, truth: Truth) -> None:
        kept, stretch = self._by_stretch, index // _STRETCH_WINDOWS
        if stretch not in kept or score < kept[stretch][0]:
            kept[stretch] = score, result, truth
        if len(kept) > _WORST_KEPT:
            del kept[max(kept, key=lambda number: kept[number][0])]

    def pictures(self) -> list[tuple[float, int, str]]:
        """Returns each window's score, its stamp, and a JPEG of its result beside its truth."""
        pictures = []
        for score, result, truth in self._by_stretch.values():
            panels = (result, Result.of_masks(result.window, truth.labels))
            left, right = (draw_overlay(panel, with_grasps=False) for panel in panels)
            both = np.hstack([left, np.full_like(left[:, :4], 255), right])
            scale = min(1, _PICTURE_WIDTH_PX / both.shape[1])
            both = cv2.resize(both, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            pictures.append((score, result.stamp_us, embedded_jpeg(both)))
        return pictures
