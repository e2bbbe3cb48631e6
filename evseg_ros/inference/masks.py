"""Draws coarse mask logits at the sensor's resolution."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Size

Region = tuple[slice, slice]
# Saturated logits would let an interpolated edge snap to the coarse grid.
_LOGIT_LIMIT = 4.0


@dataclass(frozen=True)
class Sighting:
    """`logits` is (h, w), at any resolution. `class_name` is empty if the model has no classes."""

    id: int
    score: float
    class_name: str
    logits: Array


@dataclass(frozen=True)
class Instance:
    """`mask` marks the object's pixels within `region`."""

    id: int
    score: float
    class_name: str
    region: Region
    mask: Array


def draw_instances(
    sightings: Sequence[Sighting], size: Size, min_area_px: int
) -> tuple[Array, list[Instance]]:
    """An (H, W) uint16 image of ids, and those of the objects that are large enough in it."""
    labels, regions = draw_masks([s.logits for s in sightings], [s.id for s in sightings], size)
    instances = []
    for each, region in zip(sightings, regions, strict=True):
        mask = labels[region] == each.id
        if np.count_nonzero(mask) >= min_area_px:
            instances.append(Instance(each.id, each.score, each.class_name, region, mask))
        else:
            labels[region][mask] = 0
    return labels, instances


def draw_masks(logits: Sequence[Array], ids: list[int], size: Size) -> tuple[Array, list[Region]]:
    """An (H, W) uint16 image of ids, and a region that encloses each. The highest logit wins."""
    labels = np.zeros(size.shape, np.uint16)
    best = np.zeros(size.shape, np.float32)
    regions = []
    for coarse, object_id in zip(logits, ids, strict=True):
        scale_x, scale_y = size.width / coarse.shape[1], size.height / coarse.shape[0]
        x, y, width, height = cv2.boundingRect((coarse > 0).view(np.uint8))
        left, right = max(int((x - 0.5) * scale_x), 0), int((x + width + 0.5) * scale_x) + 1
        top, bottom = max(int((y - 0.5) * scale_y), 0), int((y + height + 0.5) * scale_y) + 1
        region = slice(top, min(bottom, size.height)), slice(left, min(right, size.width))
        column, row = max(x - 2, 0), max(y - 2, 0)
        part, so_far = coarse[row : y + height + 2, column : x + width + 2], best[region]
        to_part = np.array(
            [
                [1 / scale_x, 0, (left + 0.5) / scale_x - 0.5 - column],
                [0, 1 / scale_y, (top + 0.5) / scale_y - 0.5 - row],
            ]
        )
        fine = cv2.warpAffine(
            np.tanh(part / _LOGIT_LIMIT),
            to_part,
            so_far.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        labels[region][fine > so_far] = object_id
        cv2.max(so_far, fine, so_far)
        regions.append(region)
    return labels, regions
