"""Pairs the segmenter's candidates with tracked objects."""

from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.identities import pair_off
from evseg_ros.tracking.motions import move, shift
from evseg_ros.tracking.roster import Roster

_SAME_IOU = 0.3
_WITHIN_SHARE = 0.7
_SAME_SHAPE_IOU = 0.55
# A hidden object may be this far from its shape, for each cell that that was moved on guesswork.
_DOUBT_SHARE = 0.7


class Pair(NamedTuple):
    """`is_whole` is whether the candidate is about all of the object, and not just a part."""

    candidate: int
    iou: float
    is_whole: bool


def pair_up(found: Array, roster: Roster) -> dict[int, Pair]:
    """By the tracks' ids, for (M, h, w) candidates."""
    tracks, shapes = list(roster.tracks.values()), roster.memory.shapes
    ious, _ = _overlaps(found, roster.memory.masks)
    with_shapes, within_shapes = _overlaps(found, shapes.expected)
    affinity = ious.copy()
    for column, track in enumerate(tracks):
        if not track.is_whole:
            # It is also looked for where all of it should be.
            is_within = within_shapes[:, column] >= _WITHIN_SHARE
            affinity[:, column] = np.max(
                [ious[:, column], with_shapes[:, column], _SAME_IOU * is_within], axis=0
            )
    is_free = (ious < _SAME_IOU).all(axis=1)
    for column in np.flatnonzero([each.hidden_windows for each in tracks]).tolist():
        reach = _DOUBT_SHARE * shapes.blind_travel[column]
        for row in np.flatnonzero(is_free).tolist():
            likeness = _likeness_nearby(found[row], shapes.expected[column], reach)
            affinity[row, column] = max(affinity[row, column], likeness)

    pairs = {}
    for row, column in pair_off(affinity, _SAME_IOU).items():
        is_whole = found[row].sum() >= _WITHIN_SHARE * shapes.expected[column].sum()
        pairs[tracks[column].id] = Pair(row, float(ious[row, column]), bool(is_whole))
    return pairs


def _likeness_nearby(mask: Array, shape: Array, reach: float) -> float:
    """Zero unless they have one form and lie within reach. Then the nearer, the higher."""
    step = _centre(mask) - _centre(shape)
    distance = float(np.hypot(*step))
    if distance >= reach:
        return 0.0
    iou = float(_overlaps(mask[None], move(shape, shift(step))[None])[0][0, 0])
    return _SAME_IOU + (iou - _SAME_IOU) * (1 - distance / reach) if iou > _SAME_SHAPE_IOU else 0.0


def _centre(mask: Array) -> Array:
    moments = cv2.moments(mask)
    return np.asarray(np.divide((moments["m10"], moments["m01"]), moments["m00"] + 1e-6))


def _overlaps(first: Array, second: Array) -> tuple[Array, Array]:
    """(A, B) each, for two stacks of masks: the IoU, and the share of the first in the second."""
    cells = first.shape[1] * first.shape[2]
    a, b = ((each > 0.5).reshape(-1, cells).astype(np.float32) for each in (first, second))
    shared, areas = a @ b.T, a.sum(axis=1, keepdims=True) + 1e-6
    return shared / (areas + b.sum(axis=1) - shared), shared / areas
