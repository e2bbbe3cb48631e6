"""An object's mask, kept as a small picture that moves as one piece."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.inputs import resize
from evseg_ros.mapping.cells import square
from evseg_ros.sensor.data import Size
from evseg_ros.tracking.alignment import POINTS
from evseg_ros.tracking.pyramids import GRID

Region = tuple[slice, slice]
# This is left, top, width and height, measured between the middles of cells.
Box = tuple[int, int, int, int]

# Saturated values would let an interpolated edge snap to the grid, so logits are softened by this.
_LOGIT_SCALE = 5.0
# The edges of a soft mask are this much flatter than the shares of its cells that an object covers.
SOFTNESS = 0.6
# A template reaches so many cells past the picture, which is more than it moves between keyframes.
_MARGIN = 16
_CANVAS = Size(GRID.width + 2 * _MARGIN, GRID.height + 2 * _MARGIN)
_IN_VIEW = np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
_TO_CANVAS = np.array([[1.0, 0, _MARGIN], [0, 1, _MARGIN]])
_IDENTITY = np.eye(2, 3)
_INSIDE, _DEEP_INSIDE = 0.35, 0.8
# An edge shows an object's motion even if its surface is plain, so it gets more of the points.
_EDGE_WEIGHT = 4
_SQUARE = square(1)
_QUANTILES = (np.arange(POINTS) + 0.5) / POINTS


def masks_of_logits(logits: Array) -> Array:
    """Converts (M, h, w) logits to soft masks on the grid, whose edges are at 0.5."""
    if logits.shape[1:] != GRID.shape:
        logits = np.array([resize(plane, GRID) for plane in logits]).reshape(-1, *GRID.shape)
    return np.asarray(0.5 + 0.5 * np.tanh(logits / np.float32(_LOGIT_SCALE)), np.float32)


@dataclass
class MaskTemplate:
    """A soft mask, cropped. `pose` is the 3x3 matrix from the pixels of `crop` to the grid.

    `points` are where its motion is measured, in those pixels, and `middle` is their mean.
    `velocity` is its motion for each window. A template that `is_cut` by the picture's edge is
    extended beyond it, so that it stays at that edge and is never taken for a whole object.
    """

    crop: Array
    pose: Array
    points: Array
    middle: Array
    is_cut: bool
    velocity: Array = field(default_factory=lambda: np.zeros((2, 3)))

    @classmethod
    def of(cls, mask: Array, earlier: "MaskTemplate | None" = None) -> "MaskTemplate":
        """Takes a soft mask on the grid. It keeps the velocity and unseen part of `earlier`."""
        canvas = _with_margin(mask, cv2.BORDER_CONSTANT)
        is_inside = canvas > _INSIDE
        x, y, width, height = cv2.boundingRect(is_inside.view(np.uint8))
        is_cut = min(x, y, _CANVAS.width - x - width, _CANVAS.height - y - height) == _MARGIN
        if is_cut:
            whole = None if not earlier or earlier.is_cut else earlier.reach_beyond_view()
            canvas, is_cut = (_extended(mask), True) if whole is None else (whole, False)
            canvas[_IN_VIEW] = mask
            x, y, width, height = cv2.boundingRect((canvas > _INSIDE).view(np.uint8))
        left, top = max(x - 2, 0), max(y - 2, 0)
        region = np.s_[top : y + height + 2, left : x + width + 2]
        crop = canvas[region].copy()
        pose = np.array([[1.0, 0, left - _MARGIN], [0, 1, top - _MARGIN], [0, 0, 1]])
        points = _points(crop, is_inside[region])
        template = cls(crop, pose, points, points.mean(axis=0, dtype=float), is_cut)
        if earlier:
            template.velocity = earlier.velocity
        return template

    @property
    def centre(self) -> Array:
        """The x, y and 1 of its middle on the grid."""
        return np.asarray(self.pose.dot(self.middle))

    @property
    def area(self) -> float:
        """Its area, in cells."""
        return float(np.count_nonzero(self.crop > 0.5) * cv2.determinant(self.pose))

    @cached_property
    def solid_box(self) -> Box:
        """The part of `crop` outside which no bilinear sample is over a half."""
        x, y, width, height = cv2.boundingRect((self.crop > 0.5).view(np.uint8))
        return x - 1, y - 1, width + 1, height + 1

    @property
    def is_in_view(self) -> bool:
        """Whether the middle of what has been seen of it is in the picture."""
        x, y, _ = self.centre.tolist()
        return bool(0 <= x <= GRID.width - 1 and 0 <= y <= GRID.height - 1)

    def reach_beyond_view(self) -> Array | None:
        """Returns the mask with its margin, or None if no part of it lies in the margin."""
        canvas = cv2.warpAffine(self.crop, _TO_CANVAS @ self.pose, _CANVAS)
        is_inside = canvas > 0.5
        return (
            canvas if np.count_nonzero(is_inside) > np.count_nonzero(is_inside[_IN_VIEW]) else None
        )

    def on_grid(self) -> Array:
        return np.asarray(masks_on_grid([self])[0])

    def render(
        self, to_image: Array, size: Size, interpolation: int, box: Box | None = None
    ) -> tuple[Region, Array] | None:
        """Returns the part of an image that it falls on, if any, and its values there.

        `to_image` is the (2, 3) matrix from the grid to that image. With a `box`, only that part
        of `crop` need be covered.
        """
        matrix = to_image.dot(self.pose)
        left, top, width, height = box or (0, 0, self.crop.shape[1] - 1, self.crop.shape[0] - 1)
        (xx, xy, x), (yx, yy, y) = matrix.tolist()
        columns = _span(x + xx * left + xy * top, xx * width, xy * height, size.width)
        rows = _span(y + yx * left + yy * top, yx * width, yy * height, size.height)
        part = columns.stop - columns.start, rows.stop - rows.start
        if min(part) <= 0:
            return None
        matrix[0, 2], matrix[1, 2] = x - columns.start, y - rows.start
        return (rows, columns), cv2.warpAffine(self.crop, matrix, part, flags=interpolation)


def masks_on_grid(templates: Sequence[MaskTemplate]) -> Array:
    """Returns (K, h, w). They are resampled at each keyframe, which bilinear would blur."""
    masks = np.zeros((len(templates), *GRID.shape), np.float32)
    for template, mask in zip(templates, masks, strict=True):
        if rendered := template.render(_IDENTITY, GRID, cv2.INTER_CUBIC):
            mask[rendered[0]] = rendered[1]
    return masks


def _span(start: float, first: float, second: float, side: int) -> slice:
    """Returns the pixels along one axis that a corner and two edges from it reach."""
    middle, reach = start + (first + second) / 2, (abs(first) + abs(second)) / 2
    return slice(max(int(middle - reach), 0), min(int(middle + reach) + 2, side))


def _with_margin(mask: Array, border: int) -> Array:
    return cv2.copyMakeBorder(mask, _MARGIN, _MARGIN, _MARGIN, _MARGIN, border)


def _extended(mask: Array) -> Array:
    """Extends the mask's main part into the margin. Specks and slivers at the edge are left."""
    solid = cv2.erode(mask, _SQUARE)
    count, parts = cv2.connectedComponents((solid > 0.5).view(np.uint8))
    if count > 2:
        solid[(parts != np.bincount(parts.ravel())[1:].argmax() + 1) & (parts > 0)] = 0
    solid = cv2.dilate(solid, _SQUARE)
    return _with_margin(solid, cv2.BORDER_REPLICATE)


def _points(crop: Array, is_inside: Array) -> Array:
    totals = np.cumsum(is_inside * (1 + _EDGE_WEIGHT * (crop < _DEEP_INSIDE)))
    points = np.ones((POINTS, 3), np.float32)
    points[:, 1], points[:, 0] = np.divmod(
        totals.searchsorted(_QUANTILES * totals[-1]), crop.shape[1]
    )
    return points
