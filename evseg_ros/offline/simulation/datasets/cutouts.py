"""Pastes objects from labelled photos into another picture."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.sensor.davis import log_uniform

_MIN_AREA_PX = 300
_MOST_PASTED = 4


def paste_cutouts(picture: Picture, photo: Picture, rng: Generator) -> Picture:
    """Returns the picture with a few of the photo's objects in front, at random sizes and turns."""
    rgb, instances = picture.rgb.copy(), picture.instances.astype(np.uint16)
    cutouts = whole_objects(photo)
    height, width = instances.shape
    shadow_px = rng.normal(0, 3, 2)
    for index in rng.permutation(len(cutouts))[: rng.integers(1, _MOST_PASTED + 1)]:
        cutout = cutouts[index]
        middle = np.array(cutout.shape[1::-1]) / 2
        scale = min(log_uniform(rng, 0.1, 0.5) * height / (2 * middle.max()), 1.6)
        placement: Array = cv2.getRotationMatrix2D(middle.tolist(), rng.uniform(0, 360), scale)
        placement[:, 2] += rng.normal(0.5, 0.17, 2) * (width, height) - middle
        placed = cv2.warpAffine(cutout, placement, (width, height))
        placement[:, 2] += shadow_px
        shadow = cv2.blur(cv2.warpAffine(cutout[..., 3], placement, (width, height)), (7, 7))

        cover = placed[..., 3].astype(np.float32) / 255
        behind = cv2.multiply(rgb, cv2.merge([255 - shadow // 3] * 3), scale=1 / 255)
        front = cv2.convertScaleAbs(placed[..., :3], alpha=rng.uniform(0.6, 1.1))
        rgb = cv2.blendLinear(front, behind, cover, 1 - cover)
        instances[cover > 0.5] = instances.max() + 1
    return replace(picture, rgb=rgb, instances=instances)


def whole_objects(photo: Picture) -> list[Array]:
    """Returns RGBA cut-outs of the objects that are in one piece and clear of the photo's edges."""
    cutouts = []
    for label, box in enumerate(ndimage.find_objects(photo.instances), start=1):
        if box is None or any(
            span.start == 0 or span.stop == side
            for span, side in zip(box, photo.instances.shape, strict=True)
        ):
            continue
        mask = photo.instances[box] == label
        if mask.sum() >= _MIN_AREA_PX and ndimage.label(mask)[1] == 1:
            cutouts.append(np.dstack([photo.rgb[box], mask * np.uint8(255)]))
    return cutouts
