"""Reduces the network's proposals, one for each cell of a grid, to one for each object."""

from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array

_SAME_BOX_IOU = 0.7
_MAX_COVERED_SHARE = 0.5
_MIN_PIXELS = 2
# Where two objects are equally likely, both logits are just below zero. This margin closes the gap
# that would lie between their masks.
_LOGIT_MARGIN = 0.6


@dataclass(frozen=True)
class MaskCandidates:
    """The masks that the segmenter proposes, the best first.

    `scores` is (M,). `logits` is (M, h, w), at the resolution of the prototypes.
    """

    scores: Array
    logits: Array


def select_candidates(outputs: dict[str, Array], min_score: float, limit: int) -> MaskCandidates:
    """Returns up to `limit` candidates, after non-maximum suppression of boxes and of masks."""
    scores, prototypes = outputs["scores"], outputs["prototypes"]
    cells = np.flatnonzero(scores >= min_score)
    if len(cells) == 0:
        return MaskCandidates(scores[cells], prototypes[:0])
    scores, boxes, kernels = (outputs[name][cells] for name in ("scores", "boxes", "kernels"))
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    survivors = cv2.dnn.NMSBoxes(rectangles.astype(np.float64), scores, 0, _SAME_BOX_IOU)  # type: ignore[arg-type]
    best_cells = np.array(survivors, np.intp)[: 2 * limit]

    # Cells that agree on a box vote on its kernel, which steadies the mask.
    votes = (_box_iou(boxes[best_cells], boxes) > _SAME_BOX_IOU) * np.square(scores**2)
    kernels = votes @ kernels / votes.sum(axis=1, keepdims=True)
    logits = (kernels @ prototypes.reshape(len(prototypes), -1)).reshape(-1, *prototypes.shape[1:])
    logits += _LOGIT_MARGIN

    # A mask is dropped if better masks cover most of it. For speed, each mask is held as one
    # integer with a bit for each pixel.
    kept, covered = [], 0
    for index, bits in enumerate(np.packbits(logits.reshape(len(logits), -1) > 0, axis=1)):
        mask = int.from_bytes(bits.tobytes(), "little")
        area = mask.bit_count()
        if area >= _MIN_PIXELS and (mask & covered).bit_count() <= _MAX_COVERED_SHARE * area:
            kept.append(index)
            covered |= mask
    return MaskCandidates(scores[best_cells[kept[:limit]]], logits[kept[:limit]])


def _box_iou(first: Array, second: Array) -> Array:
    """Returns the (A, B) overlaps of A boxes with B boxes, each as left, top, right, bottom."""
    a, b = first.T[:, :, None], np.ascontiguousarray(second.T)[:, None, :]
    sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    overlap = sides[0] * sides[1]
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return np.asarray(overlap / (areas - overlap))
