"""Computes what the instance head should predict for a map of instances."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from evseg_ros.arrays import Array
from evseg_ros.offline.training.network.heads import CELL_STRIDE, PROTOTYPE_STRIDE
from evseg_ros.sensor.data import Size

SAMPLED_CELLS = 24

_MIN_AREA_PX = 16
_OWNING_COVER = 0.6


def instance_targets(instances: Array, whole: Size, rng: Generator) -> dict[str, Array]:
    """Returns the targets for N cells, P prototype pixels and S cells whose masks are checked.

    `instances` may be a crop. Boxes are shares of the `whole` picture's size.

    - `cell_weights` (N,): above zero where a cell belongs to an object.
    - `cell_boxes` (N, 4) and `pixel_boxes` (P, 4): the owner's box.
    - `background` (N,): how surely a cell should propose nothing.
    - `pixel_weights` (P,): above zero where a pixel lies well inside an object.
    - `edges` (2, P): whether an outline, and a contact between two objects, crosses a pixel.
    - `sampled` (S,), and their objects' `masks` (S, P) as the share of each pixel covered.
    """
    width, height = whole
    areas = np.bincount(instances.ravel())
    is_object = areas >= _MIN_AREA_PX
    is_object[0] = False
    labels = (np.cumsum(is_object) * is_object).astype(np.uint16)[instances]
    extents = [
        (x.start / width, y.start / height, x.stop / width, y.stop / height)
        for y, x in ndimage.find_objects(labels)
    ]
    boxes = np.array([(0, 0, 1, 1), *extents], np.float32)

    pixel_cover = cover(labels, len(boxes), PROTOTYPE_STRIDE)
    cell_cover = cover(labels, len(boxes), CELL_STRIDE)
    cell_owner, cell_weights = _owners(cell_cover)
    pixel_owner, pixel_weights = _owners(pixel_cover)
    chances = cell_weights / cell_weights.sum() if cell_weights.any() else None
    sampled = rng.choice(len(cell_owner), SAMPLED_CELLS, p=chances)
    return {
        "cell_weights": cell_weights,
        "cell_boxes": boxes[cell_owner],
        "background": cell_cover[0] * (cell_owner == 0),
        "pixel_weights": pixel_weights,
        "pixel_boxes": boxes[pixel_owner],
        "edges": _edges(labels),
        "sampled": sampled,
        "masks": pixel_cover[cell_owner[sampled]],
    }


def _edges(labels: Array) -> Array:
    around = np.ones((3, 3), np.uint8)
    lowest = cv2.erode(labels, around)
    outlines = cv2.dilate(labels, around) != lowest
    size = labels.shape[1] // PROTOTYPE_STRIDE, labels.shape[0] // PROTOTYPE_STRIDE
    shares = [
        cv2.resize(edge.astype(np.float32), size, interpolation=cv2.INTER_AREA).ravel()
        for edge in (outlines, outlines & (lowest > 0))
    ]
    # An edge is 2 pixels thick, so one that crosses a block covers half of it.
    return np.asarray(np.minimum(np.stack(shares) * (PROTOTYPE_STRIDE / 2), 1))


def cover(labels: Array, count: int, stride: int) -> Array:
    """Returns the share of each block that each label covers, as (count, blocks)."""
    rows, columns = (side // stride for side in labels.shape)
    by_block = labels.reshape(rows, stride, columns, stride).transpose(0, 2, 1, 3)
    blocks = np.arange(rows * columns).reshape(rows, columns, 1, 1)
    shares = np.zeros(count * rows * columns, np.float32)
    np.add.at(shares, (by_block * np.intp(rows * columns) + blocks).ravel(), np.float32(stride**-2))
    return shares.reshape(count, -1)


def _owners(shares: Array) -> tuple[Array, Array]:
    """Returns each block's object and weight.

    An object's weights add up to the square root of the number of its blocks.
    """
    # Cover is measured relative to the object's best block, so that a thin object owns some too.
    relative = shares / shares.max(axis=1, keepdims=True).clip(1e-6)
    relative[0] = _OWNING_COVER
    owner = relative.argmax(axis=0)
    weights = (owner > 0) / np.sqrt(np.bincount(owner))[owner]
    return owner, weights.astype(np.float32)
