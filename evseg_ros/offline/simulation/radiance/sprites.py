"""Draws made-up objects and occluders for animations, as RGBA pictures."""

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.scenes import textures
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.sensor.davis import log_uniform

_SIDE_PX = 192
_BAR_LENGTH_PX = 420


def figure(rng: Generator, assets: Assets) -> Array:
    """Draws a body with limbs and lumps in several patterns, which resembles no real object."""
    rgba = np.zeros((_SIDE_PX, _SIDE_PX, 4), np.uint8)
    skins = [_skin(rng, assets) for _ in range(rng.integers(1, 4))]
    rgba[..., :3] = skins[0]
    middle = np.full(2, _SIDE_PX / 2)
    half_sides = _SIDE_PX * rng.uniform((0.17, 0.09), (0.42, 0.27))
    for index in range(rng.choice([1, 2, 3, 5, 7, 8])):
        part = np.zeros(rgba.shape[:2], np.uint8)
        start = middle + half_sides * rng.uniform(-0.8, 0.8, 2)
        if index == 0:
            _draw_lump(part, middle, half_sides, rng)
        elif rng.random() < 0.4:
            _draw_lump(part, start, _SIDE_PX * rng.uniform(0.05, 0.16, 2), rng)
        else:
            stride = rng.normal(0, 0.13 * _SIDE_PX, 2) + 0.3 * (start - middle)
            joints = start + np.cumsum([(0, 0), stride, stride + rng.normal(0, 15, 2)], axis=0)
            joints = joints.clip(12, _SIDE_PX - 12).astype(np.int32)
            cv2.polylines(part, [joints], False, (1,), int(log_uniform(rng, 5, 24)))
        skin = skins[rng.integers(len(skins))] if index else skins[0]
        rgba[part > 0] = np.dstack([skin, part * np.uint8(255)])[part > 0]
    return rgba


def bar(rng: Generator, assets: Assets) -> Array:
    """Draws an occluder, which stands for a finger, a post or an arm."""
    width = int(log_uniform(rng, 5, 140))
    skin = textures.plain(rng, 0.3) if rng.random() < 0.5 else _skin(rng, assets)
    rgb = cv2.resize(skin, (width, _BAR_LENGTH_PX)).astype(np.float32)
    rgb *= 1 + 0.15 * textures.smooth_noise(rng, (4, 3), rgb.shape)[..., None]
    cover = np.zeros(rgb.shape[:2], np.uint8)
    cover[int(rng.choice([0, rng.uniform(0.2, 0.5)]) * _BAR_LENGTH_PX) :] = 255
    return np.dstack([rgb.clip(0, 255).astype(np.uint8), cover])


def _draw_lump(part: Array, middle: Array, half_sides: Array, rng: Generator) -> None:
    corners = int(rng.choice([4, 6, 9, 24]))
    angles = 2 * np.pi * (np.arange(corners) + rng.uniform(0.3, 0.7, corners)) / corners
    radii = 1 + 0.15 * np.sin(angles * rng.integers(2, 5) + rng.uniform(0, 2 * np.pi))
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None] * half_sides
    cv2.fillPoly(part, [(middle + outline).astype(np.int32)], (1,))


def _skin(rng: Generator, assets: Assets) -> Array:
    kinds = (textures.picture, textures.picture, textures.material_texture)
    skin = cv2.resize(kinds[rng.integers(len(kinds))](rng, assets), (_SIDE_PX, _SIDE_PX))
    shading = 1 + rng.uniform(0.05, 0.3) * textures.smooth_noise(rng, (7, 7), skin.shape)
    return np.asarray((skin * shading[..., None]).clip(0, 255), np.uint8)
