"""Cuts the map along each candidate's closing line, so that many openings are quick to compare.

The heights come from a grid, and ignore the columns' radii. They serve to choose grasps, and are no
collision check.
"""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.candidates import GraspCandidates
from evseg_ros.grasping.collision import HEADROOM_M, Margins
from evseg_ros.mapping.scene_map import Obstacles
from evseg_ros.settings import GraspSettings

# A cell of the grid is this share of the palm's span, which is 1 mm for the default jaws.
_CELL_SHARE = 1 / 105
# Heights are stored as 16-bit multiples of this step.
_STEP_M = 0.0001


class Sections:
    """The obstacles' heights along the closing lines of C candidates.

    Each method takes (..., C) offsets from the candidates' middles along their closing directions.
    It returns the lowest z that the fingertips can reach, if that part comes down there.
    """

    def __init__(
        self,
        candidates: GraspCandidates,
        obstacles: Obstacles,
        margins: Margins,
        gripper: GraspSettings,
    ) -> None:
        span_m = gripper.max_opening + 2 * gripper.finger_thickness
        self._gripper, self._cell_m = gripper, _CELL_SHARE * span_m
        self._across_m, along_m = float(margins.across.max()), float(margins.along.max())
        closings, turns = np.unique(candidates.closings, return_inverse=True)
        origin = candidates.middles.mean()
        middles = (candidates.middles - origin) / candidates.closings / self._cell_m
        # The grid's outermost cells collect all that lies beyond the gripper's reach.
        reach_m = span_m - candidates.widths.min() / 2 + self._across_m
        half_columns = int(np.abs(middles.real).max() + reach_m / self._cell_m) + 3
        half_rows = (
            int(np.abs(middles.imag).max() + (gripper.finger_width + along_m) / self._cell_m) + 3
        )
        self._columns = middles.real + half_columns + 0.5
        rows = turns * 2 * half_rows + (middles.imag + half_rows + 0.5).astype(int)

        x, y, z = obstacles.tops
        places = ((x + 1j * y - origin) / self._cell_m).astype(np.complex64)
        local = places * closings.conj().astype(np.complex64)[:, None]
        cells = (local.imag + (half_rows + 0.5)).clip(0, 2 * half_rows - 1).astype(np.intp)
        cells += 2 * half_rows * np.arange(len(closings))[:, None]
        cells *= 2 * half_columns
        cells += (local.real + (half_columns + 0.5)).clip(0, 2 * half_columns - 1).astype(np.intp)
        # An empty cell lies this far below the highest obstacle, and so below any floor.
        base = z.max(initial=-1e3) - _STEP_M * np.iinfo(np.int16).max
        steps = ((z - base) / _STEP_M).clip(0).astype(np.int16)
        grid = np.zeros((len(closings) * 2 * half_rows, 2 * half_columns), np.int16)
        np.maximum.at(grid.ravel(), cells.ravel(), np.tile(steps, len(closings)))
        self._lowest = base + margins.vertical + HEADROOM_M

        finger_rows = self._cells(gripper.finger_width / 2 + along_m)
        under_finger = cv2.dilate(grid, np.ones((2 * finger_rows + 1, 1), np.uint8))
        # The palm is covered by two fingers side by side.
        beside = self._cells(gripper.finger_width + along_m) - finger_rows
        self._under_palm = np.maximum(under_finger[rows - beside], under_finger[rows + beside])
        # A closing finger meets the highest thing between it and the object's side.
        offsets_m = (np.arange(2 * half_columns) + 0.5 - self._columns[:, None]) * self._cell_m
        line, half_widths = under_finger[rows], candidates.widths[:, None] / 2
        ahead = np.maximum.accumulate(line * (offsets_m > half_widths), axis=1)
        behind = np.maximum.accumulate((line * (offsets_m < -half_widths))[:, ::-1], axis=1)
        self._swept = np.maximum(ahead, behind[:, ::-1])

    def finger(self, offsets_m: Array) -> Array:
        """The offsets are those of a finger's outer side, from where it closes on the object."""
        return self._highest(self._swept, offsets_m, 0)

    def palm(self, offsets_m: Array) -> Array:
        half_m = self._gripper.max_opening / 2 + self._gripper.finger_thickness
        return self._highest(self._under_palm, offsets_m, half_m) - self._gripper.finger_length

    def _highest(self, sections: Array, offsets_m: Array, half_m: float) -> Array:
        window = np.ones((1, 2 * self._cells(half_m + self._across_m) + 1), np.uint8)
        count, width = sections.shape
        columns = (self._columns + offsets_m / self._cell_m).astype(np.intp).clip(0, width - 1)
        steps = cv2.dilate(sections, window).take(columns + width * np.arange(count))
        return np.asarray(self._lowest + _STEP_M * steps)

    def _cells(self, length_m: float) -> int:
        return int(length_m / self._cell_m) + 1
