"""Draws coarse mask logits at the sensor's resolution."""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Size

Region = tuple[slice, slice]

# Saturated logits would let an interpolated edge snap to the coarse grid.
_LOGIT_LIMIT = 4.0


def draw_masks(logits: Array, ids: list[int], size: Size) -> tuple[Array, list[Region]]:
    """An (H, W) uint16 image of ids, and a region that encloses each. The highest logit wins."""
    labels = np.zeros(size.shape, np.uint16)
    best = np.zeros(size.shape, np.float32)
    scale_x, scale_y = size.width / logits.shape[2], size.height / logits.shape[1]
    regions = []
    for coarse, object_id in zip(logits, ids, strict=True):
        x, y, width, height = cv2.boundingRect((coarse > 0).view(np.uint8))
        left, right = max(int((x - 0.5) * scale_x), 0), int((x + width + 0.5) * scale_x) + 1
        top, bottom = max(int((y - 0.5) * scale_y), 0), int((y + height + 0.5) * scale_y) + 1
        region = slice(top, min(bottom, size.height)), slice(left, min(right, size.width))
        to_coarse = np.array(
            [
                [1 / scale_x, 0, (left + 0.5) / scale_x - 0.5],
                [0, 1 / scale_y, (top + 0.5) / scale_y - 0.5],
            ]
        )
        fine = cv2.warpAffine(
            np.tanh(coarse / _LOGIT_LIMIT),
            to_coarse,
            best[region].shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        labels[region][fine > best[region]] = object_id
        np.maximum(best[region], fine, out=best[region])
        regions.append(region)
    return labels, regions
