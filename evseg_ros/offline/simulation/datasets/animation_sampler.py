"""Draws random animations for the tracker to learn from."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.datasets.cutouts import whole_objects
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.radiance import sprites
from evseg_ros.offline.simulation.radiance.animation import Animation, Layer, LayerMotion
from evseg_ros.offline.simulation.radiance.optics import relight
from evseg_ros.offline.simulation.scenes import textures
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.sensor.davis import linear_light, log_uniform
from evseg_ros.sensor.data import DAVIS346, Size
from evseg_ros.windows.window import WINDOW_US

# This share of the animations shows a table. The others show random shapes before any background,
# so that the tracker learns to follow objects of every kind.
_TABLE_SHARE = 0.62
_VIEW_RADIUS_PX = 130
_FIRST_SPRITE_LABEL = 200
_BACKDROP_PX = 460


class AnimationSampler:
    """A sampler of random animations, which it builds from labelled pictures.

    `draw_picture` returns a labelled scene, and `draw_photo` a picture to cut objects out of.
    """

    def __init__(
        self,
        draw_picture: Callable[[], Picture],
        draw_photo: Callable[[], Picture],
        assets: Assets,
        size: Size,
        rng: Generator,
    ) -> None:
        self._draw_picture, self._draw_photo = draw_picture, draw_photo
        self._assets, self._size, self._rng = assets, size, rng

    def animate(self, windows: int) -> Animation:
        """Returns an animation that lasts this many windows."""
        rng = self._rng
        is_table = rng.random() < _TABLE_SHARE
        speed_px = log_uniform(rng, 0.8, rng.choice([6, 6, 10, 22] if is_table else [8, 28]))
        turning = rng.choice([0.1, 0.5, 1.2, 2] if is_table else [0.05, 0.3]) * min(speed_px, 5)
        camera = LayerMotion(rng, _VIEW_RADIUS_PX, 60 if is_table else 250, speed_px, turning)
        is_fixed = rng.random() < 0.12
        if is_fixed:
            camera = LayerMotion(rng, _VIEW_RADIUS_PX, 1, 0)
        layers = self._table(camera) if is_table else self._anywhere(camera)
        for _ in range(rng.choice([0, 1, 2], p=[0.62, 0.3, 0.08])):
            layers.append(self._occluder())
        fastest_px = max(camera.speed_px, *(layer.motion.speed_px for layer in layers))
        # Coarse time steps are quicker, and resemble events that were made from a video.
        fineness = rng.choice([0.25, 0.6, 0.6])
        times = _uneven_times(rng, windows)
        return Animation(layers, camera, times, self._size, fineness * fastest_px / WINDOW_US)

    def _table(self, camera: LayerMotion) -> list[Layer]:
        """Returns a labelled scene as the back layer, with up to three cut-outs over it."""
        rng, picture = self._rng, self._draw_picture()
        rows, columns = picture.instances.shape
        scale = max(DAVIS346.width / columns, DAVIS346.height / rows) * log_uniform(rng, 0.9, 1.45)
        size = round(columns * scale), round(rows * scale)
        instances = cv2.resize(picture.instances, size, interpolation=cv2.INTER_NEAREST_EXACT)
        instances = np.where(instances < _FIRST_SPRITE_LABEL, instances, 0).astype(np.uint8)
        on_objects = np.argwhere(instances[::8, ::8]) * 8 - np.divide(instances.shape, 2)
        y, x = rng.choice(on_objects, 3).mean(axis=0) if len(on_objects) else (0, 0)
        slack = np.maximum(np.subtract(size, self._size) / 2, 0) + 10
        x, y = (rng.normal((x, y), 15)).clip(-slack, slack)
        bending = rng.choice([0, 0.12, 0.35]) * min(camera.speed_px, 3)
        rgb = self._lit(cv2.resize(picture.rgb, size, interpolation=cv2.INTER_AREA))
        layers = [
            Layer(rgb, instances, LayerMotion(rng, 70, 1, 0, 0, bending), place=-complex(x, y))
        ]
        rgba = None
        for index in range(rng.choice([0, 0, 1, 2]) if camera.speed_px else rng.integers(1, 4)):
            # Some cut-outs repeat the one before, so that the tracker meets identical objects.
            rgba = self._cutout() if rgba is None or rng.random() < 0.6 else rgba
            radius_px = log_uniform(rng, 12, 60)
            speed_px = log_uniform(rng, 0.5, 12) * (rng.random() < 0.6 or not camera.speed_px)
            motion = LayerMotion(
                rng, radius_px, 60, speed_px, rng.uniform(0, 1.5), rng.uniform(0, 0.2)
            )
            layers.append(self._sprite(rgba, radius_px, motion, index, rng.uniform(1, 1.25)))
        return layers

    def _anywhere(self, camera: LayerMotion) -> list[Layer]:
        """Returns an unlabelled backdrop, with one to four sprites over it."""
        rng = self._rng
        if rng.random() < 0.2:
            backdrop = self._draw_photo().rgb
        elif rng.random() < 0.25:
            backdrop = textures.surface_texture(rng, self._assets)
        else:
            backdrop = textures.cutting(rng, self._assets.pictures, _BACKDROP_PX, _BACKDROP_PX)
        bending = rng.choice([0, 0.1, 0.2]) * min(camera.speed_px + 1, 6)
        blank = np.zeros(backdrop.shape[:2], np.uint8)
        layers = [Layer(self._lit(backdrop), blank, LayerMotion(rng, 90, 1, 0, 0, bending))]
        for index in range(rng.integers(1, 5)):
            is_figure = rng.random() < 0.65
            rgba = sprites.figure(rng, self._assets) if is_figure else self._cutout()
            radius_px = log_uniform(rng, 34, 150 if is_figure else 90)
            turning, bending = rng.uniform(0, 4), log_uniform(rng, 0.2, 4)
            speed_px, zoom = log_uniform(rng, 0.5, 11), rng.choice([0.2, 0.6])
            motion = LayerMotion(rng, radius_px, 40, speed_px, turning, bending, zoom)
            parallax = None if rng.random() < 0.7 or camera.speed_px > 4 else 1.0
            slip = complex(*rng.normal(0, rng.choice([0, 0.4, 1]), 2)) * is_figure
            layers.append(self._sprite(rgba, radius_px, motion, index, parallax, slip))
        return layers

    def _cutout(self) -> Array:
        rng = self._rng
        cutouts = whole_objects(self._draw_photo() if rng.random() < 0.5 else self._draw_picture())
        return cutouts[rng.integers(len(cutouts))] if cutouts else sprites.figure(rng, self._assets)

    def _sprite(
        self,
        rgba: Array,
        radius_px: float,
        motion: LayerMotion,
        index: int,
        parallax: float | None,
        slip: complex = 0j,
    ) -> Layer:
        rgb, cover = self._matte(rgba, 2 * radius_px / max(rgba.shape[:2]))
        labels = np.full(cover.shape, _FIRST_SPRITE_LABEL + index, np.uint8)
        place = complex(*self._rng.uniform(-0.32, 0.32, 2) * self._size)
        return Layer(rgb, labels, motion, cover, place, parallax, slip)

    def _occluder(self) -> Layer:
        rng = self._rng
        rgb, cover = self._matte(sprites.bar(rng, self._assets), 1)
        motion = LayerMotion(rng, 100, 90, log_uniform(rng, 1, 14), rng.uniform(0, 1))
        place = complex(*rng.uniform(-0.6, 0.6, 2) * self._size)
        parallax = None if rng.random() < 0.7 else rng.uniform(1.2, 2)
        return Layer(rgb, np.zeros(cover.shape, np.uint8), motion, cover, place, parallax)

    def _matte(self, rgba: Array, scale: float) -> tuple[Array, Array]:
        """Turns a sprite at random and scales it. Returns its linear light and its opacity."""
        rng = self._rng
        rows, columns = rgba.shape[:2]
        turn = cv2.getRotationMatrix2D((columns / 2, rows / 2), rng.uniform(0, 360), scale)
        sides = np.ceil(np.abs(turn[:, :2]) @ (columns, rows)).astype(int) + 4
        turn[:, 2] += (sides - (columns, rows)) / 2
        rgb = cv2.warpAffine(rgba[..., :3], turn, sides.tolist(), borderMode=cv2.BORDER_REFLECT)
        cover = cv2.warpAffine(rgba[..., 3], turn, sides.tolist()).astype(np.float32) / 255
        light = linear_light(rgb) * np.float32(log_uniform(rng, 0.45, 1.4))
        blur_px = rng.uniform(0.4, 1.0)
        return cv2.GaussianBlur(light, (0, 0), blur_px), cv2.GaussianBlur(cover, (0, 0), blur_px)

    def _lit(self, rgb: Array) -> Array:
        rng = self._rng
        light = relight(linear_light(rgb, rng.uniform(1.7, 2.5)), np.zeros(1, np.float32), rng)
        defocus_px = log_uniform(rng, 1, 2.5) if rng.random() < 0.07 else rng.uniform(0.2, 0.7)
        return cv2.GaussianBlur(light, (0, 0), defocus_px)


def _uneven_times(rng: Generator, windows: int) -> Array:
    """Returns the motions' own time at each window's end. Some animations pause for a while."""
    pace = np.ones(windows)
    if rng.random() < 0.22:
        start = rng.integers(windows)
        pace[max(0, start - rng.integers(4, windows + 4)) : start + 3] = 0
        pace = ndimage.uniform_filter1d(pace, 3)
    return np.append(0, np.cumsum(pace))
