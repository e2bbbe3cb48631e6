"""Scores for tracking: the DAVIS benchmark's J and F, and switches of id."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array

VOS_BOUNDARY_SHARE = 0.008
SAME_IOU = 0.5


@dataclass(frozen=True)
class TrackScores:
    """`j` and `f` have a mean over frames for each object."""

    j: Array
    f: Array
    id_switches: int


def score_tracks(truths: Sequence[Array], found: Sequence[Array]) -> TrackScores:
    """For the objects of the first frame. As in the benchmark, the first and last do not count."""
    ids = [each for each in np.unique(truths[0]).tolist() if each]
    frames = list(zip(truths, found, strict=True))[1:-1]
    scores = np.array(
        [[(jaccard(t == i, f == i), boundary_f(t == i, f == i)) for t, f in frames] for i in ids]
    ).reshape(len(ids), -1, 2)
    j, f = scores.mean(axis=1).T
    return TrackScores(j, f, sum(_id_switches(each, truths, found) for each in ids))


def mean_j_and_f(scores: Sequence[TrackScores]) -> tuple[float, float]:
    """Over all objects."""
    j, f = np.hstack([(each.j, each.f) for each in scores]).mean(axis=1)
    return float(j), float(f)


def matching_id(truth: Array, labels: Array) -> int:
    """The id whose mask overlaps the true one by more than half, or zero."""
    commonest = int(np.bincount(labels[truth], minlength=1).argmax())
    return commonest if jaccard(truth, labels == commonest) > SAME_IOU else 0


def jaccard(truth: Array, found: Array) -> float:
    union = np.count_nonzero(truth | found)
    return float(np.count_nonzero(truth & found) / union) if union else 1.0


def boundary_f(truth: Array, found: Array) -> float:
    return f_of_counts(*boundary_counts(truth, found, boundary_radius(truth, VOS_BOUNDARY_SHARE)))


def boundary_radius(image: Array, share: float) -> int:
    return int(np.ceil(share * np.hypot(*image.shape)))


def boundary_counts(truth: Array, found: Array, radius: int) -> tuple[list[int], list[int]]:
    """Of each mask's boundary pixels: how many lie near the other's, and how many there are."""
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    disk = (x**2 + y**2 <= radius**2).view(np.uint8)
    edges = boundary(truth), boundary(found)
    near = [own & cv2.dilate(other, disk) for own, other in (edges, edges[::-1])]
    return [cv2.countNonZero(each) for each in near], [cv2.countNonZero(each) for each in edges]


def f_of_counts(hits: Sequence[float], lengths: Sequence[float]) -> float:
    """Two empty boundaries agree."""
    if not all(lengths):
        return float(not any(lengths))
    recall, precision = (hit / length for hit, length in zip(hits, lengths, strict=True))
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0


def boundary(mask: Array) -> Array:
    """Pixels that differ from their right, lower or lower right neighbour."""
    pixels, corner = mask.view(np.uint8), np.ones((2, 2), np.uint8)
    return cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, corner, anchor=(0, 0))


def _id_switches(true_id: int, truths: Sequence[Array], found: Sequence[Array]) -> int:
    """How often the id that matches this object is another than the last one that did."""
    ids = [matching_id(t == true_id, labels) for t, labels in zip(truths, found, strict=True)]
    return int(np.count_nonzero(np.diff([each for each in ids if each])))
