"""Pairs a keyframe's detections with tracks."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cells import square
from evseg_ros.tracking.pyramids import GRID
from evseg_ros.tracking.tracks import Track, TrackState

_SAME_IOU = 0.3
# A detection is the visible part of a covered object if this share of it lies within that,
# give or take two cells.
_WITHIN_SHARE, _SLACK = 0.7, square(2)
# Two masks have one shape if they overlap this well once their centres are laid together.
SAME_SHAPE_IOU = 0.6
_PLACES = np.indices(GRID.shape, np.float32)[::-1].reshape(2, -1).T


class Match(NamedTuple):
    """A track's detection. `step` is the x and y in cells from the track's centre to its own."""

    detection: int
    iou: float
    step: Array
    is_same_shape: bool


def associate(found: Array, masks: Array, tracks: Sequence[Track]) -> dict[int, Match]:
    """Takes (M, h, w) detections and the tracks' (K, h, w) masks, all boolean.

    It gives the matches by the index of the track. Tracks that are reported choose first, so that
    an id stays where it is if it can.
    """
    found_rows, mask_rows = _rows(found), _rows(masks)
    affinity = ious = overlaps(found_rows, mask_rows)[0]
    if covered := [index for index, track in enumerate(tracks) if track.may_be_covered]:
        around = np.array([cv2.dilate(masks[index].view(np.uint8), _SLACK) for index in covered])
        is_within = np.zeros(ious.shape, bool)
        is_within[:, covered] = overlaps(found_rows, around)[1] >= _WITHIN_SHARE
        # Of several parts, the one that overlaps it most comes first.
        affinity = np.maximum(ious, is_within * (_SAME_IOU + ious / 100))
    is_confirmed = np.array([track.state is TrackState.CONFIRMED for track in tracks], bool)
    pairs = _pair_off((affinity + is_confirmed) * (affinity >= _SAME_IOU))

    # A track that has strayed may still take a detection of its own shape that is within reach.
    steps = _centres(found_rows)[:, None] - _centres(mask_rows)
    reaches = np.array([track.drift * bool(track.id) for track in tracks]) + 1e-6
    nearness = (1 - np.linalg.norm(steps, axis=2) / reaches).clip(0)
    nearness[list(pairs.values())] = nearness[:, list(pairs)] = 0
    for row, column in np.argwhere(nearness):
        nearness[row, column] *= _is_same_shape(found[row], masks[column], steps[row, column])
    pairs |= _pair_off(nearness)
    return {
        k: Match(m, float(ious[m, k]), steps[m, k], _is_same_shape(found[m], masks[k], steps[m, k]))
        for k, m in pairs.items()
    }


def overlaps(first: Array, second: Array) -> tuple[Array, Array]:
    """Returns (A, B) IoUs of two stacks of boolean masks, and the first's shares in the second."""
    a, b = _rows(first), _rows(second)
    shared, areas = a @ b.T, a.sum(axis=1, keepdims=True) + 1e-6
    return shared / (areas + b.sum(axis=1) - shared), shared / areas


def _rows(masks: Array) -> Array:
    return masks.reshape(-1, len(_PLACES)).astype(np.float32, copy=False)


def _centres(rows: Array) -> Array:
    return np.asarray(rows @ _PLACES / (rows.sum(axis=1, keepdims=True) + 1e-6))


def _is_same_shape(found: Array, mask: Array, step: Array) -> bool:
    x, y = map(round, step.tolist())
    cells, cut = mask.ravel(), -(y * GRID.width + x)
    # This rolls the cells by the step, which `np.roll` takes several times as long to do.
    shared = np.count_nonzero(found.ravel() & np.concatenate([cells[cut:], cells[:cut]]))
    either = np.count_nonzero(found) + np.count_nonzero(mask) - shared
    return bool(shared >= SAME_SHAPE_IOU * either > 0)


def _pair_off(affinity: Array) -> dict[int, int]:
    """Gives each column's row, taking the closest pairs first. Zero means no pair."""
    rows, columns = np.nonzero(affinity)
    order = np.argsort(-affinity[rows, columns], kind="stable")
    pairs: dict[int, int] = {}
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if column not in pairs and row not in pairs.values():
            pairs[column] = row
    return pairs
