"""Animates flat layers that slide, turn and deform, and gives their true masks and flow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.radiance.stills import pixel_grid
from evseg_ros.offline.simulation.sensor.davis import luminance
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import WINDOW_US

# Motions are smooth, so they are computed on a grid of this pitch and then interpolated.
_PITCH_PX = 8
_WAVES = 4
_TONES = 3


class RandomDrift:
    """Values that wander smoothly from zero, each within about its range and at about its speed."""

    def __init__(self, rng: Generator, ranges: Sequence[float], speeds: Sequence[float]) -> None:
        shape = len(ranges), _TONES
        self._amplitudes = np.array(ranges)[:, None] * rng.uniform(0.2, 1, shape) * (1, 0.5, 0.05)
        rates = np.array(speeds)[:, None] * rng.uniform(0.3, 1.3, shape) * (1, 0.8, 0.3)
        self._rates = np.minimum(rates / (self._amplitudes + 1e-9), 1.5)
        self._phases = rng.uniform(0, 2 * np.pi, shape)

    def at(self, time: float) -> Array:
        swings = np.sin(self._rates * time + self._phases) - np.sin(self._phases)
        return np.asarray((self._amplitudes * swings).sum(axis=1))


class LayerMotion:
    """A random motion, which maps points to where they were at time zero.

    Points are complex numbers, x + iy, about the layer's centre. The layer slides by up to about
    `range_px`, and the logarithm of its size changes by up to about `zoom`. `speed_px`, `turning`
    and `bending` are speeds in pixels a window, the last two at `radius_px` from the centre.
    """

    def __init__(
        self,
        rng: Generator,
        radius_px: float,
        range_px: float,
        speed_px: float,
        turning: float = 0.0,
        bending: float = 0.0,
        zoom: float = 0.2,
    ) -> None:
        self.speed_px = speed_px + turning / 2 + bending
        spin = turning / radius_px
        self._pose = RandomDrift(
            rng,
            (range_px, 0.75 * range_px, zoom, 0.8, 0.12, 0.12),
            (speed_px, 0.75 * speed_px, *spin * rng.random(4) * (0.6, 1.5, 0.4, 0.4)),
        )
        headings = np.exp(2j * np.pi * rng.random((2, _WAVES)))
        self._waves = headings[0] * rng.uniform(1, 4, _WAVES) / radius_px
        self._pushes, self._phases = headings[1], rng.uniform(0, 2 * np.pi, _WAVES)
        self._bends = RandomDrift(rng, (0.1 / np.abs(self._waves)).tolist(), [bending] * _WAVES)
        self._is_rigid = bending == 0

    def undo(self, points: Array, time: float, slide: float = 1.0) -> Array:
        x, y, zoom, roll, stretch, shear = self._pose.at(time)
        points = points + slide * complex(x, y)
        points = np.exp(complex(zoom, roll)) * (points + complex(stretch, shear) * points.conj())
        if self._is_rigid:
            return np.asarray(points)
        waves = np.sin((points[..., None] * self._waves).real + self._phases)
        return np.asarray(points + waves @ (self._pushes * self._bends.at(time)))


@dataclass(frozen=True)
class Layer:
    """One flat picture of an animation.

    `rgb` is its linear light, `instances` its labels and `cover` its opacity. A layer without
    `cover` fills the whole view.

    The layer starts with its middle at `place`, measured from the middle of the view. When the
    camera slides, the layer moves `parallax` times as far as the background; None fixes it to the
    camera. `slip` slides the pattern within the outline, as on an object that turns away.
    """

    rgb: Array
    instances: Array
    motion: LayerMotion
    cover: Array | None = None
    place: complex = 0j
    parallax: float | None = 1.0
    slip: complex = 0j

    @cached_property
    def grey(self) -> Array:
        return luminance(self.rgb)


@dataclass(frozen=True)
class Animation:
    """A radiance source made of moving layers, which are listed from back to front.

    `times` holds the motions' own time at each window's end, which lets everything slow down, stop
    and start.
    """

    layers: Sequence[Layer]
    camera: LayerMotion
    times: Array
    size: Size
    speed_px_per_us: float

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        light = np.empty((*self.size.shape, *[3] * colour), np.float32)
        for layer, region, sources in self._placed(t_us):
            image = layer.rgb if colour else layer.grey
            if layer.cover is None:
                light = _sample(image, sources, cv2.BORDER_REFLECT)
                continue
            cover = _sample(layer.cover, sources, cv2.BORDER_CONSTANT)
            if layer.slip:
                slip = layer.slip * self._time(t_us)
                sources = cv2.transform(sources, np.array([[1, 0, slip.real], [0, 1, slip.imag]]))
            front = _sample(image, sources, cv2.BORDER_REFLECT)
            light[region] += (front - light[region]) * (cover[..., None] if colour else cover)
        return light

    def truth(self, t_us: float) -> tuple[Array, Array]:
        """Returns the (H, W) instances, and each pixel's (H, W, 2) step back to the last window."""
        instances = np.zeros(self.size.shape, np.uint8)
        flow = np.zeros((*self.size.shape, 2), np.float32)
        for layer, region, sources in self._placed(t_us):
            labels = _sample(layer.instances, sources, cv2.BORDER_CONSTANT, cv2.INTER_NEAREST)
            steps = _refine(self._steps_back(layer, t_us), region)
            if layer.cover is None:
                instances, flow = labels, steps
            else:
                shows = _sample(layer.cover, sources, cv2.BORDER_CONSTANT) > 0.5
                np.copyto(instances[region], labels, where=shows)
                np.copyto(flow[region], steps, where=shows[..., None])
        return instances, flow

    @cached_property
    def _grid(self) -> Array:
        """The centres of blocks that tile the view and a margin, from the middle of the view."""
        blocks = Size(*(-(-side // _PITCH_PX) + 2 for side in self.size))
        points = (pixel_grid(blocks) - 0.5) * _PITCH_PX - np.array(self.size) / 2
        return np.asarray(points[..., 0] + 1j * points[..., 1])

    def _time(self, t_us: float) -> float:
        return float(np.interp(t_us / WINDOW_US, np.arange(len(self.times)), self.times))

    def _sources(self, layer: Layer, t_us: float) -> Array:
        time, points = self._time(t_us), self._grid
        if layer.parallax is not None:
            points = self.camera.undo(points, time, layer.parallax)
        rows, columns = layer.instances.shape
        return layer.motion.undo(points - layer.place, time) + complex(columns, rows) / 2

    def _placed(self, t_us: float) -> Iterator[tuple[Layer, tuple[slice, slice], Array]]:
        """Yields each layer in view, the region that it may cover, and its coordinates there."""
        for layer in self.layers:
            sources = self._sources(layer, t_us)
            left, top, right, bottom = 0, 0, *self.size
            if layer.cover is not None:
                rows, columns = layer.cover.shape
                is_on = (np.abs(sources.real - columns / 2) < columns / 2 + _PITCH_PX) & (
                    np.abs(sources.imag - rows / 2) < rows / 2 + _PITCH_PX
                )
                x, y, width, height = cv2.boundingRect(is_on[1:-1, 1:-1].astype(np.uint8))
                left, right = x * _PITCH_PX, min((x + width) * _PITCH_PX, right)
                top, bottom = y * _PITCH_PX, min((y + height) * _PITCH_PX, bottom)
            if right > left:
                region = slice(top, bottom), slice(left, right)
                yield layer, region, _refine(sources, region)

    def _steps_back(self, layer: Layer, t_us: float) -> Array:
        """Returns each grid point's step back to the last window.

        The earlier mapping is taken to be linear around each point.
        """
        before = self._sources(layer, t_us - WINDOW_US)
        change = self._sources(layer, t_us) - before
        down, across = np.gradient(before, _PITCH_PX)
        area = np.maximum((across.conj() * down).imag, 0.1)
        return np.asarray(((change.conj() * down).imag + 1j * (across.conj() * change).imag) / area)


def _refine(coarse: Array, region: tuple[slice, slice]) -> Array:
    """Interpolates complex values from the grid to the region, as (rows, columns, 2) float32."""
    blocks = coarse[tuple(slice(s.start // _PITCH_PX, -(-s.stop // _PITCH_PX) + 2) for s in region)]
    pairs = blocks.astype(np.complex64).view(np.float32).reshape(*blocks.shape, 2)
    fine = cv2.resize(pairs, None, fx=_PITCH_PX, fy=_PITCH_PX)
    return fine[tuple(slice(_PITCH_PX, _PITCH_PX + s.stop - s.start) for s in region)]


def _sample(image: Array, sources: Array, border: int, method: int = cv2.INTER_LINEAR) -> Array:
    return cv2.remap(image, sources, None, method, borderMode=border)
