"""Makes random RGB uint8 textures for objects, tables and rooms."""

import colorsys
import string
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.files import read_rgb
from evseg_ros.offline.simulation.scenes.assets import Assets

_FACE_PX = 96
_SURFACE_PX = 512


def smooth_noise(rng: Generator, cells: tuple[int, int], shape: tuple[int, ...]) -> Array:
    """Returns float32 noise of about unit deviation, with (rows, columns) cells across `shape`."""
    coarse = rng.standard_normal(cells, dtype=np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def _colour(rng: Generator, vividness: float = 1.0) -> tuple[float, ...]:
    saturation = rng.uniform(0, 0.12) if rng.random() < 0.3 else rng.uniform(0.1, 1) * vividness
    value = rng.uniform(0.06, 0.3) if rng.random() < 0.15 else rng.uniform(0.4, 1)
    return tuple(255 * part for part in colorsys.hsv_to_rgb(rng.random(), saturation, value))


def _fill(colour: tuple[float, ...], height: int, width: int) -> Array:
    return np.full((height, width, 3), colour, np.uint8)


def cutting(rng: Generator, paths: tuple[Path, ...], height: int, width: int) -> Array:
    """Returns a random crop of a random picture, or coloured clouds if there are no pictures."""
    if not paths:
        cells = int(rng.integers(2, 24))
        clouds = (
            np.array(_colour(rng))
            + 35 * smooth_noise(rng, (cells, cells), (height, width))[..., None]
        )
        return np.asarray(clouds.clip(0, 255), np.uint8)
    picture = np.rot90(read_rgb(paths[rng.integers(len(paths))]), int(rng.integers(4)))
    rows, columns = np.ceil(np.array(picture.shape[:2]) * rng.uniform(0.4, 1)).astype(int)
    top, left = rng.integers(0, np.array(picture.shape[:2]) - (rows, columns) + 1)
    part = np.ascontiguousarray(picture[top : top + rows, left : left + columns])
    return cv2.resize(part, (width, height), interpolation=cv2.INTER_AREA)


def _write(rng: Generator, image: Array, scale: float) -> None:
    ink = _colour(rng) if rng.random() < 0.5 else (float(rng.choice([15, 245])),) * 3
    left, top = (int(rng.uniform(0, 0.7) * image.shape[1]), int(rng.random() * image.shape[0]))
    for line in range(1 if scale > 0.45 else rng.integers(1, 7)):
        word = "".join(rng.choice(list(string.ascii_letters + "  0123"), rng.integers(3, 12)))
        origin = left, top + int(line * 26 * scale)
        weight = 1 + int(scale * rng.uniform(0, 3))
        cv2.putText(image, word, origin, int(rng.integers(5)), scale, ink, weight, cv2.LINE_AA)


def _label(rng: Generator, assets: Assets, ground: tuple[float, ...]) -> Array:
    """Draws one printed face of a package."""
    side = _FACE_PX
    is_photo = rng.random() < 0.3
    face = cutting(rng, assets.pictures, side, side) if is_photo else _fill(ground, side, side)
    for _ in range(rng.integers(0, 5)):
        width, height = (int(length) for length in rng.integers(8, side * 3 // 4, 2))
        left, top = int(rng.integers(side - width)), int(rng.integers(side - height))
        kind = rng.integers(5)
        if kind == 0:
            face[top : top + height] = _colour(rng)
        elif kind == 1:
            face[top : top + height, left : left + width] = _colour(rng)
        elif kind == 2:
            oval = (left + width / 2, top + height / 2), (width, height), 0.0
            cv2.ellipse(face, oval, _colour(rng), -1, cv2.LINE_AA)
        else:
            patch = cutting(rng, assets.pictures, height, width)
            face[top : top + height, left : left + width] = patch
    for _ in range(rng.integers(0, 5)):
        _write(rng, face, rng.uniform(0.2, 0.9))
    if rng.random() < 0.35:
        # The border stands for a margin of bare card, or a fold that catches the light.
        margin = ground if rng.random() < 0.5 else (225.0,) * 3
        cv2.rectangle(face, (0, 0), (side - 1, side - 1), margin, int(rng.choice([3, 4, 10])))
    return np.rot90(face, int(rng.integers(4)))


def plain(rng: Generator, vividness: float = 1.0) -> Array:
    return _fill(_colour(rng, vividness), 4, 4)


def picture(rng: Generator, assets: Assets) -> Array:
    return cutting(rng, assets.pictures, 256, 256)


def polished_metal(rng: Generator, assets: Assets) -> Array:
    """Returns a dark texture with glints. Meshes cannot reflect, so the room is painted on."""
    room = cutting(rng, assets.pictures, 128, 128).mean(axis=2, keepdims=True) / 255
    return np.repeat(255 * room ** rng.uniform(1, 4), 3, axis=2).astype(np.uint8)


def object_texture(rng: Generator, assets: Assets) -> Array:
    return (material_texture if rng.random() < 0.47 else package_texture)(rng, assets)


def material_texture(rng: Generator, assets: Assets) -> Array:
    """Returns a texture of paint, metal, wood or the like."""
    kind = rng.random()
    if kind < 0.35:
        return plain(rng)
    if kind < 0.52:
        return polished_metal(rng, assets)
    material = cutting(rng, assets.surfaces, 128, 192)
    paleness = rng.choice([0, 0.4, 0.7])
    return cv2.convertScaleAbs(material, alpha=1 - paleness, beta=230 * paleness)


def package_texture(rng: Generator, assets: Assets) -> Array:
    """Returns a 3x2 atlas of printed faces."""
    ground = _colour(rng)
    faces = [_label(rng, assets, ground if rng.random() < 0.75 else _colour(rng)) for _ in range(6)]
    if rng.random() < 0.4:
        faces[3] = _fill(_colour(rng, 0.5), _FACE_PX, _FACE_PX)
    atlas = np.vstack([np.hstack(faces[:3]), np.hstack(faces[3:])])
    fading = rng.uniform(0, 0.45)
    return cv2.addWeighted(atlas, 1 - fading, _fill(ground, *atlas.shape[:2]), fading, 0)


def sheet_texture(rng: Generator, assets: Assets) -> Array:
    """Returns a texture of paper, card or a mat."""
    kind = rng.random()
    if kind < 0.3:
        return _fill((rng.uniform(200, 255),) * 3, 4, 4)
    return plain(rng) if kind < 0.7 else surface_texture(rng, assets)


def fixture_texture(rng: Generator, assets: Assets) -> Array:
    """Returns the finish of a bin or a post, which is usually plain."""
    return plain(rng) if rng.random() < 0.65 else surface_texture(rng, assets)


def printed(rng: Generator, assets: Assets, ground: Array) -> Array:
    """Returns `ground` with flat print on it: rulings, a pattern, outlines, logos or lettering."""
    side = _SURFACE_PX
    mat, ink = cv2.resize(ground, (side, side)), _colour(rng)
    pitch, weight, kind = int(rng.integers(12, 90)), int(rng.integers(1, 4)), rng.random()
    cells = np.arange(side) // pitch
    if kind < 0.2:
        is_ruled = np.arange(side) % pitch < weight
        mat[is_ruled], mat[:, is_ruled] = ink, ink
    elif kind < 0.3:
        mat[(cells[:, None] + cells * rng.integers(2)) % 2 == 0] = ink
    elif kind < 0.45:
        axes = rng.uniform(0.15, 0.7, 2) * pitch
        for x in range(pitch // 2, side, pitch):
            for y in range(pitch // 2, side, pitch):
                cv2.ellipse(mat, ((x, y), axes.tolist(), 0.0), ink, -1, cv2.LINE_AA)
    for _ in range(rng.integers(0, 6)):
        left, top = rng.integers(0, side - 110, 2).tolist()
        width, height = rng.integers(15, 110, 2).tolist()
        kind, stroke = rng.random(), weight if rng.random() < 0.75 else -1
        if kind < 0.4:
            cv2.rectangle(mat, (left, top, width, height), ink, stroke)
        elif kind < 0.8:
            cv2.circle(mat, (left + 55, top + 55), width // 2, ink, stroke, cv2.LINE_AA)
        else:
            sticker = cv2.resize(_label(rng, assets, (235.0,) * 3).copy(), (width, height))
            mat[top : top + height, left : left + width] = sticker
    for _ in range(rng.integers(0, 8)):
        _write(rng, mat, rng.uniform(0.3, 1.8))
    return mat


def shrunk(photo: Array) -> Array:
    """Shrinks a photo to a size that software OpenGL draws quickly."""
    scale = min(1, 1024 / max(photo.shape))
    return cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def surface_texture(rng: Generator, assets: Assets) -> Array:
    """Returns a texture of a table top, floor or wall, with stains and marks."""
    side = _SURFACE_PX
    if rng.random() < 0.3:
        surface = _fill(_colour(rng, 0.5), side, side).astype(np.float32)
    else:
        tile_px = side // int(rng.choice([1, 2, 2, 4, 4]))
        tile = cutting(rng, assets.surfaces, tile_px, tile_px)
        rest = side - tile_px
        surface = cv2.copyMakeBorder(tile, 0, rest, 0, rest, cv2.BORDER_REFLECT).astype(np.float32)
        mean = np.array(cv2.mean(surface)[:3], np.float32)
        ground = mean if rng.random() < 0.6 else np.array(_colour(rng, 0.5), np.float32)
        surface = (surface - mean) * np.float32(rng.choice([0.25, 0.5, 1, 1])) + ground
    stains = smooth_noise(rng, (int(rng.integers(3, 30)),) * 2, surface.shape)
    surface *= 1 + np.float32(rng.uniform(0, 0.05)) * stains[..., None]
    marked = surface.clip(0, 255).astype(np.uint8)
    _mark(rng, marked)
    return marked


def _mark(rng: Generator, surface: Array) -> None:
    """Adds seams, a grid of holes, scratches and specks."""
    side = len(surface)
    ink = tuple(part * rng.uniform(0.15, 0.8) for part in cv2.mean(surface)[:1]) * 3
    if rng.random() < 0.2:
        surface[:: rng.integers(15, 300)] = ink
        if rng.random() < 0.5:
            surface[:, :: rng.integers(15, 300)] = ink
    if rng.random() < 0.1:
        pitch, radius = int(rng.integers(10, 40)), int(rng.integers(1, 3))
        for x in range(0, side, pitch):
            for y in range(0, side, pitch):
                cv2.circle(surface, (x, y), radius, ink, -1, cv2.LINE_AA)
    if rng.random() < 0.3:
        for _ in range(rng.integers(3, 60)):
            start = rng.integers(0, side, 2)
            stop = start + rng.normal(0, rng.choice([1, 2, 25]), 2).astype(int)
            cv2.line(surface, start.tolist(), stop.tolist(), ink, 1, cv2.LINE_AA)
