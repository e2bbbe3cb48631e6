"""Projects a labelled picture onto the sensor through a random lens, under random light."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.radiance.stills import pixel_grid, warp
from evseg_ros.offline.simulation.scenes.textures import smooth_noise
from evseg_ros.offline.simulation.sensor.davis import linear_light, log_uniform
from evseg_ros.sensor.data import DAVIS346, Size

_HALF_DIAGONAL_PX = 216
_AIMED_SHARE = 0.88


class Projection(NamedTuple):
    """A picture on the sensor. `rgb` is linear light, and `depth_m` is 8 times coarser."""

    rgb: Array
    instances: Array
    depth_m: Array | None


def project(picture: Picture, size: Size, rng: Generator) -> Projection:
    """Projects the picture onto a part of the sensor of this size, which usually has objects."""
    centred = pixel_grid(DAVIS346) - (np.array(DAVIS346, np.float32) - 1) / 2
    radius_squared = (centred[..., 0] ** 2 + centred[..., 1] ** 2) / _HALF_DIAGONAL_PX**2
    sources = _distorted_sources(picture, centred, radius_squared, rng)
    part = _part_of_sensor(warp(picture.instances, sources[::8, ::8], cv2.INTER_NEAREST), size, rng)
    sources = sources[part]

    rgb = warp(linear_light(picture.rgb, rng.uniform(1.5, 2.6)), sources)
    instances = warp(picture.instances, sources, cv2.INTER_NEAREST)
    depth_m = picture.depth_m
    if depth_m is not None:
        shrink = np.float32(depth_m.shape[1] / picture.rgb.shape[1])
        depth_m = warp(depth_m, sources[::8, ::8] * shrink)
    if rng.random() < 0.05:
        _add_fingers(rgb, instances, rng)
    defocus_px = log_uniform(rng, 1, 3) if rng.random() < 0.1 else rng.uniform(0.2, 0.8)
    rgb = cv2.GaussianBlur(relight(rgb, radius_squared[part], rng), (0, 0), defocus_px)
    return Projection(rgb, instances, depth_m)


def _distorted_sources(
    picture: Picture, centred: Array, radius_squared: Array, rng: Generator
) -> Array:
    """Returns (H, W, 2) coordinates: where in the picture each of the sensor's pixels looks."""
    height, width = picture.instances.shape
    barrel = rng.uniform(0, 0.18)
    bulge = (1 + np.float32(barrel) * radius_squared) / np.float32(1 + 0.8 * barrel)
    scale = min(width / DAVIS346.width, height / DAVIS346.height) * min(1, rng.uniform(0.7, 1.2))
    # Rendered views already vary in camera pose. Photos are few, so they are turned at random.
    angle = rng.choice([0, np.pi]) + rng.normal(0, 0.1) if picture.depth_m is None else 0
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    slack = np.array([width, height]) - scale * np.array(DAVIS346)
    centre = (np.array([width, height]) - 1 + slack * rng.uniform(-1, 1, 2)) / 2
    placement = np.column_stack([turn * scale * (rng.choice([-1, 1]), 1), centre])
    return cv2.transform(centred * cv2.merge([bulge, bulge]), placement)


def _part_of_sensor(coarse_instances: Array, size: Size, rng: Generator) -> tuple[slice, slice]:
    slack = np.subtract(DAVIS346.shape, size.shape)
    corner = rng.random(2) * slack
    on_objects = np.argwhere(coarse_instances) * 8
    if len(on_objects) and rng.random() < _AIMED_SHARE:
        middle = rng.choice(on_objects, 3).mean(axis=0) + rng.normal(0, 12, 2)
        corner = (middle - np.divide(size.shape, 2)).clip(0, slack)
    top, left = corner.astype(int)
    return slice(top, top + size.height), slice(left, left + size.width)


def relight(rgb: Array, radius_squared: Array, rng: Generator) -> Array:
    lighting = smooth_noise(rng, (int(rng.integers(2, 5)),) * 2, rgb.shape)
    lighting *= np.float32(rng.uniform(0, 0.3))
    if rng.random() < 0.12:
        # This adds the edge of a shadow that something out of view casts.
        edge = smooth_noise(rng, (3, 4), rgb.shape) * np.float32(log_uniform(rng, 3, 60))
        lighting -= edge.clip(0, 1) * np.float32(rng.uniform(0.3, 1.3))
    vignette = 1 - np.float32(rng.uniform(0, 0.6)) * radius_squared
    rgb = rgb * cv2.merge([np.exp(lighting) * vignette] * 3)
    vividness, glare = rng.uniform(0.4, 1.05), rng.uniform(0, 0.04) * rng.random()
    mix = (vividness * np.eye(3) + (1 - vividness) / 3) * np.exp(rng.normal(0, 0.12, (3, 1)))
    mix = mix[:, rng.permutation(3)] if rng.random() < 0.3 else mix
    # Exposure is set for the scene, so a dark table is not always a dark picture.
    white = max(float(np.percentile(rgb[::8, ::8], 97)), 0.02) ** rng.uniform(0.6, 1)
    return cv2.transform(rgb, np.column_stack([mix / white, np.full(3, glare)])).clip(0)


def _add_fingers(rgb: Array, instances: Array, rng: Generator) -> None:
    """Paints a gripper's two fingers, which are never objects, over the picture's lower edge."""
    height, width = instances.shape
    gap, base, tip, length, toe_in = rng.uniform((20, 25, 8, 30, -10), (120, 60, 25, 110, 30))
    outline = np.array([(0, 0), (base, 0), (tip - toe_in, -length), (-toe_in, -length)])
    shade = log_uniform(rng, 0.01, 0.7)
    for side in (-1, 1):
        corners = (np.add(outline, (gap, 0)) * (side, 1) + (width / 2, height)).astype(np.int32)
        cv2.fillConvexPoly(rgb, corners, (shade,) * 3)
        cv2.line(rgb, corners[0].tolist(), corners[3].tolist(), (shade * 0.4,) * 3, 4)
        cv2.fillConvexPoly(instances, corners, (0,))
