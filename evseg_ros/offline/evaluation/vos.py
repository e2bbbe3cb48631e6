"""Compares two masks of one object, as the DAVIS benchmark does."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from evseg_ros.arrays import Array

# Two boundaries agree within this share of the picture's diagonal.
VOS_BOUNDARY_SHARE = 0.008
# Two masks show the same object if their IoU is over this.
SAME_IOU = 0.5


def jaccard(truth: Array, found: Array) -> float:
    union = np.count_nonzero(truth | found)
    return float(np.count_nonzero(truth & found) / union) if union else 1.0


def boundary_radius(image: Array, share: float) -> int:
    return int(np.ceil(share * np.hypot(*image.shape)))


def boundary_hits(edges: Sequence[Array], radius: int) -> list[int]:
    """Counts the pixels of each of two boundaries that lie within `radius` of the other."""
    pairs = edges, edges[::-1]
    return [cv2.countNonZero(own & cv2.dilate(other, _disk(radius))) for own, other in pairs]


@cache
def _disk(radius: int) -> Array:
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return np.asarray(x**2 + y**2 <= radius**2, np.uint8)


def f_of_counts(hits: Sequence[float], lengths: Sequence[float]) -> float:
    """Returns the F score from two boundaries' hits and lengths. Two empty boundaries score 1."""
    if not all(lengths):
        return float(not any(lengths))
    recall, precision = (hit / length for hit, length in zip(hits, lengths, strict=True))
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0


def boundary(mask: Array) -> Array:
    """Marks the pixels that differ from their right, lower or lower right neighbour."""
    pixels, corner = mask.view(np.uint8), np.ones((2, 2), np.uint8)
    return cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, corner, anchor=(0, 0))
