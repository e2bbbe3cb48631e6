"""Divides the reference picture into a coarse grid, in which each cell has at most one edge."""

from functools import cached_property

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.measurement import Measurement
from evseg_ros.mapping.quick import nonzero
from evseg_ros.mapping.stereo import CELL_PX


def square(radius: int) -> Array:
    return np.ones((2 * radius + 1,) * 2, np.uint8)


def grown(is_set: Array, radius: int) -> Array:
    return np.asarray(cv2.dilate(is_set.view(np.uint8), square(radius)) > 0)


class Cells:
    """The reference picture's masks and plain areas, on the grid of its edges."""

    def __init__(self, measurement: Measurement) -> None:
        self._measurement = measurement
        self.shape = measurement.edges.grid_shape
        self.is_valid = self.sample(measurement.is_valid)
        self.labels = self.sample(measurement.labels) * self.is_valid

    @cached_property
    def regions(self) -> tuple[Array, Array]:
        """The number of each cell's plain area, and the count of cells that have each number.

        The plain areas lie between the edges, and are numbered from 1.
        """
        edges = self._measurement.edges
        # A faint edge may be noise, unless the other keyframes have confirmed it.
        is_edge = edges.on_grid(~edges.is_faint | self._measurement.is_measured)
        closed = cv2.morphologyEx(is_edge.view(np.uint8), cv2.MORPH_CLOSE, square(1))
        is_plain = self.is_valid & (closed == 0)
        _, numbers = cv2.connectedComponents(is_plain.view(np.uint8), connectivity=4)
        return numbers, np.bincount(numbers.ravel())

    @cached_property
    def is_border(self) -> Array:
        """Marks the cells along the border of what the picture shows."""
        inner = cv2.erode(self.is_valid.view(np.uint8), square(1), borderValue=0)
        return np.asarray(self.is_valid & (inner == 0))

    def pixels(self, is_chosen: Array) -> Array:
        """Returns the (3, N) pixels at the middles of the chosen cells, row by row."""
        rows, columns = nonzero(is_chosen)
        middles = CELL_PX * np.array([columns, rows]) + CELL_PX // 2
        return np.vstack([middles, np.ones(len(rows))])

    def sample(self, image: Array) -> Array:
        """Returns the image's value at the middle of each cell."""
        rows, columns = (
            np.minimum(CELL_PX * np.arange(count) + CELL_PX // 2, length - 1)
            for count, length in zip(self.shape, image.shape, strict=True)
        )
        return np.asarray(image[rows][:, columns])
