"""Draws an object, and its neighbours, as they would look from straight above."""

from collections.abc import Sequence

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.prisms import Prism
from evseg_ros.grasping.views import View, sample

# Only every so many cells are projected. The lens is smooth enough to interpolate between.
_COARSE = 8
_FINEST_PITCH_M = 0.002
_OWN_MARGIN_M = 0.003


class Plan:
    """A level grid around a prism, at each of some heights. Places on it are x + iy."""

    def __init__(self, prism: Prism, margin_m: float, most_cells: int, *heights: float) -> None:
        right, far, left, near = (prism.reach[:: len(prism.reach) // 4] + margin_m).tolist()
        extent = max(right + left, margin_m), max(far + near, margin_m)
        self.pitch_m = max(_FINEST_PITCH_M, max(extent) / most_cells)
        step_m = _COARSE * self.pitch_m
        columns, rows = (int(each / step_m) + 2 for each in extent)
        self.corner = complex(-left - step_m / 2, -near - step_m / 2)
        points = np.ones((4, len(heights), rows, columns), np.float32)
        points[0] = step_m * np.arange(columns) - left - self.pitch_m / 2
        points[1] = step_m * np.arange(rows)[:, None] - near - self.pitch_m / 2
        points[2].T[:] = heights
        self._points = points.reshape(4, -1, columns)

    def pixels_in(self, view: View) -> Array:
        """With the heights one above the other. The outer half of a coarse cell is not right."""
        return cv2.resize(view.labels.places(self._points), None, fx=_COARSE, fy=_COARSE)

    def read(self, image: Array, places: Array) -> Array:
        cells = ((places - self.corner) / self.pitch_m).astype(np.complex64)
        return cv2.remap(
            image, cells.real, cells.imag, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
        )


def draw_footprint(views: Sequence[View], prism: Prism, *, is_filled: bool) -> tuple[Plan, Array]:
    """A uint8 picture that is 255 on the object. `is_filled` closes its holes."""
    plan = Plan(prism, _OWN_MARGIN_M, 64, prism.high, prism.low)
    best = sorted(views, key=lambda each: each.silhouette.awkwardness)[:7]
    spread = best[0], best[len(best) // 2], best[-1]
    seen = np.array([sample(view.own, plan.pixels_in(view)) for view in spread])
    counts = np.isfinite(seen).sum(axis=0, dtype=np.uint8)
    mean = cv2.divide(np.fmax(seen, 0).sum(axis=0), counts | (counts == 0), None, 255, cv2.CV_8U)
    # A column belongs to it if both its ends fall within the mask.
    own = np.minimum(*mean.reshape(2, len(mean) // 2, -1))
    edge = _COARSE // 2
    own[:edge] = own[-edge:] = own[:, :edge] = own[:, -edge:] = 0
    if is_filled:
        inside = (own > 127).view(np.uint8)
        outlines, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        own |= cv2.erode(
            cv2.drawContours(inside, outlines, -1, (255,), cv2.FILLED), np.ones((3, 3))
        )
    return plan, own


def draw_clearance(view: View, prism: Prism, z: float, margin_m: float) -> tuple[Plan, Array]:
    """The distance in metres to the nearest other object, at that height."""
    plan = Plan(prism, margin_m, 64, z)
    others: Array = cv2.remap(view.others, plan.pixels_in(view), None, cv2.INTER_NEAREST)
    distances = cv2.distanceTransform(~others, cv2.DIST_L2, cv2.DIST_MASK_3)
    return plan, np.minimum(distances, 1e4) * plan.pitch_m
