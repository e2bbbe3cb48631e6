"""Pairs a keyframe's detections with tracks."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.tracking.flow_fits import move, shift
from evseg_ros.tracking.tracks import State, Track

_SAME_IOU = 0.3
# A detection is the visible part of a covered object if this share of it lies within that.
_WITHIN_SHARE = 0.7
# Two masks that lie apart are of one object only if they overlap this well once laid together.
_SAME_SHAPE_IOU = 0.55


class Match(NamedTuple):
    detection: int
    iou: float


def associate(found: Array, masks: Array, tracks: Sequence[Track]) -> dict[int, Match]:
    """Takes (M, h, w) detections and the tracks' (K, h, w) masks, and gives matches by track.

    Tracks that are reported choose first, so that an id stays where it is if it can.
    """
    ious, within = overlaps(found, masks)
    is_covered = np.array([t.is_partly_hidden or t.state is State.HIDDEN for t in tracks], bool)
    affinity = np.maximum(ious, _SAME_IOU * ((within >= _WITHIN_SHARE) & is_covered))
    is_confirmed = np.array([track.state is State.CONFIRMED for track in tracks], bool)
    pairs = _pair_off((affinity + is_confirmed) * (affinity >= _SAME_IOU))

    likeness = np.zeros_like(ious)
    for row in set(range(len(found))) - set(pairs.values()):
        for column, track in enumerate(tracks):
            if column not in pairs and track.id:
                likeness[row, column] = _likeness_nearby(found[row], masks[column], track.drift)
    pairs |= _pair_off(likeness)
    return {column: Match(row, float(ious[row, column])) for column, row in pairs.items()}


def overlaps(first: Array, second: Array) -> tuple[Array, Array]:
    """Returns (A, B) each, for two stacks of masks: the IoU, and the share of the first in both."""
    cells = first.shape[1] * first.shape[2]
    a, b = ((stack > 0.5).reshape(-1, cells).astype(np.float32) for stack in (first, second))
    shared, areas = a @ b.T, a.sum(axis=1, keepdims=True) + 1e-6
    return shared / (areas + b.sum(axis=1) - shared), shared / areas


def centre_of(mask: Array) -> Array:
    moments = cv2.moments((mask > 0.5).view(np.uint8), binaryImage=True)
    return np.asarray(np.divide((moments["m10"], moments["m01"]), moments["m00"] + 1e-6))


def _pair_off(affinity: Array) -> dict[int, int]:
    """Gives each column's row, taking the closest pairs first. Zero means no pair."""
    rows, columns = np.nonzero(affinity)
    order = np.argsort(-affinity[rows, columns], kind="stable")
    pairs: dict[int, int] = {}
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if column not in pairs and row not in pairs.values():
            pairs[column] = row
    return pairs


def _likeness_nearby(found: Array, mask: Array, reach: float) -> float:
    """Is zero unless they have one shape and lie within reach, and then higher the nearer."""
    step = centre_of(found) - centre_of(mask)
    distance = float(np.hypot(*step))
    if distance >= reach:
        return 0.0
    iou = float(overlaps(found[None], move(mask, shift(step))[None])[0][0, 0])
    return iou * (1 - distance / reach) if iou > _SAME_SHAPE_IOU else 0.0
