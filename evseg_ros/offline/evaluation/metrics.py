"""Matches predicted instance masks to true ones, and measures their overlap."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from evseg_ros.arrays import Array


@dataclass(frozen=True)
class Overlap:
    """The agreement between a true and a predicted image of instance ids.

    `ious` has the IoU of each of `true_ids` with its match, and `found_ious` that of each predicted
    id. An unmatched object has an IoU of 0. `matches` maps each matched true id to its predicted
    id. `accuracy` is the share of all pixels that are right.
    """

    precision: float
    recall: float
    ious: Array
    found_ious: dict[int, float]
    true_ids: list[int]
    matches: dict[int, int]
    accuracy: float

    @property
    def f(self) -> float:
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / total if total else 0.0


def overlap(truth: Array, predicted: Array) -> Overlap:
    """Matches objects one to one to maximise the sum of their Dice scores. 0 is background."""
    # Most pixels are background in both, and need only be counted.
    is_foreground = np.logical_or(truth, predicted)
    true_ids, true_index = _index_ids(truth[is_foreground])
    found_ids, found_index = _index_ids(predicted[is_foreground])
    shape = len(true_ids), len(found_ids)
    table = np.bincount(true_index * shape[1] + found_index, minlength=shape[0] * shape[1])
    table = table.reshape(shape)
    true_areas, found_areas = table.sum(axis=1)[1:], table.sum(axis=0)[1:]
    shared, summed_areas = table[1:, 1:], true_areas[:, None] + found_areas
    pairs = linear_sum_assignment(shared / summed_areas, maximize=True)
    ious, found_ious = np.zeros(len(true_areas)), np.zeros(len(found_areas))
    ious[pairs[0]] = found_ious[pairs[1]] = (shared / (summed_areas - shared))[pairs]
    matched = shared[pairs].sum()
    return Overlap(
        precision=float(matched / found_areas.sum()) if len(found_areas) else 1.0,
        recall=float(matched / true_areas.sum()) if len(true_areas) else 1.0,
        ious=ious,
        found_ious=dict(zip(found_ids[1:].tolist(), found_ious.tolist(), strict=True)),
        true_ids=true_ids[1:].tolist(),
        matches={
            int(true_ids[row + 1]): int(found_ids[column + 1])
            for row, column in zip(*pairs, strict=True)
            if shared[row, column]
        },
        accuracy=float((truth.size - len(true_index) + matched) / truth.size)
        if truth.size
        else 1.0,
    )


def _index_ids(labels: Array) -> tuple[Array, Array]:
    """Returns the ids in use, with 0 always first, and each pixel's index among them."""
    flat = labels.ravel().astype(np.intp)
    is_used = np.bincount(flat, minlength=1) > 0
    is_used[0] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1).take(flat)
