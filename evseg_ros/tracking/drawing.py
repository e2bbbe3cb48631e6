"""Draws mask templates at the sensor's resolution."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import Size
from evseg_ros.tracking.pyramids import GRID, enlargement
from evseg_ros.tracking.templates import MaskTemplate, Region


class Instance(NamedTuple):
    """One drawn object. `mask` marks its pixels within `region`."""

    id: int
    region: Region
    mask: Array


def draw_instances(
    templates: Mapping[int, MaskTemplate],
    size: Size,
    min_area_px: int,
    blocked: Array | None = None,
) -> tuple[Array, list[Instance]]:
    """Returns an (H, W) uint16 image of ids, and the objects that are large enough in it.

    Where masks overlap, the surest wins. No mask gets the `blocked` pixels, and one that lies
    mostly on them is left out.
    """
    labels, best = np.zeros(size.shape, np.uint16), np.full(size.shape, 0.5, np.float32)
    to_sensor = enlargement(GRID, size)[:2]
    regions = {}
    for object_id, template in templates.items():
        if rendered := template.render(to_sensor, size, cv2.INTER_LINEAR, template.solid_box):
            region, fine = rendered
            so_far = best[region]
            np.copyto(labels[region], object_id, where=fine > so_far)
            cv2.max(so_far, fine, so_far)
            regions[object_id] = region

    instances = []
    for object_id, region in regions.items():
        mask = drawn = labels[region] == object_id
        least = min_area_px
        if blocked is not None:
            mask, least = drawn & ~blocked[region], max(least, int(np.count_nonzero(drawn)) // 2)
        if np.count_nonzero(mask) >= least:
            instances.append(Instance(object_id, region, mask))
        else:
            labels[region][drawn] = 0
    if blocked is not None:
        labels[blocked] = 0
    return labels, instances
