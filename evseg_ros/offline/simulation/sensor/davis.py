"""Models a DAVIS346, which turns light into events and APS frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import EventBatch, Frame, Size, join_events, make_events

_MAX_STEP_PX = 2.0
_MAX_STEPS_PER_CALL = 12
_MAX_BLUR_SAMPLES = 12
_FLICKER_STEP_US = 2_500
_GAMMA = 2.2
_SHADOW = 0.08  # Light below about this share of white counts as shadow.


class RadianceSource(Protocol):
    """The light that the lens delivers to the sensor over time."""

    @property
    def size(self) -> Size: ...

    @property
    def speed_px_per_us(self) -> float:
        """The speed of the picture's fastest parts, which sets how finely time is sampled."""

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        """Returns linear float32 light, (H, W) or RGB (H, W, 3). White is near 1 in full light."""


@dataclass(frozen=True)
class LowLight:
    """The parameters of equation 1 of the EGMM paper, which darkens frames but not events."""

    alpha: float
    beta: float
    gamma: float
    sigma: float

    @classmethod
    def draw(cls, rng: Generator) -> "LowLight":
        """Draws the parameters from the paper's ranges."""
        return cls(*rng.uniform((0.9, 0.5, 7, 0), (1, 1, 9, 0.05)).tolist())

    def darken(self, picture: Array, rng: Generator) -> Array:
        """Returns the darkened picture. Both pictures have pixel values from 0 to 1."""
        noise = self.sigma * rng.standard_normal(picture.shape, dtype=np.float32)
        return np.asarray(self.beta * (self.alpha * picture) ** self.gamma + noise)


@dataclass(frozen=True)
class DavisSettings:
    """The parameters of the sensor model.

    The defaults describe a lit scene. Noise in frames is given in 8-bit levels.
    """

    colour: bool = False
    white_level: float = 0.8  # White is exposed to this share of full scale.
    read_noise: float = 1.2
    column_noise: float = 0.6
    column_stripes: float = 0.0  # Odd columns read this much higher, and even ones lower.
    row_noise: float = 0.0
    shot_noise: float = 0.15  # This is multiplied by the square root of the signal.
    black_level: float = 0.0
    frame_bits: int = 8
    threshold: float = 0.25  # An event fires after this change in log intensity.
    threshold_spread: float = 0.1  # Thresholds differ between pixels by this share.
    off_threshold_ratio: float = 1.0
    # This share of white is added to the light, which flattens contrast in shadow.
    dark_current: float = 0.01
    time_constant_us: float = 300.0  # This is a white pixel's; darker pixels are slower.
    refractory_us: float = 200.0
    noise_hz: float = 0.1  # Each pixel fires noise events at this rate.
    # A black pixel fires this much more noise, and a brighter pixel less.
    shadow_noise_hz: float = 0.0
    noise_on_share: float = 0.5  # This share of noise is ON, as all leak events are.
    hot_pixels: int = 4
    flicker_depth: float = 0.0
    flicker_hz: float = 100.0
    low_light: LowLight | None = None  # If it is set, it replaces the frames' exposure and noise.


DARK = DavisSettings(white_level=0.03, time_constant_us=3_000, noise_hz=2.0)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_settings(rng: Generator) -> DavisSettings:
    """Draws a camera, its biases and its light, from a bright bench to near darkness.

    The ranges enclose what `benchmarks/sensor.py` measures on real recordings.
    """
    is_dark = rng.random() < 0.29
    # A dark frame from a noisy camera is blank, and would teach no more than one that is absent.
    noisiness = rng.uniform(0.5, 1.0) if is_dark else rng.uniform(0.3, 1.6)
    return DavisSettings(
        colour=rng.random() < (0.2 if is_dark else 0.38),
        white_level=log_uniform(rng, 0.022, 0.13) if is_dark else log_uniform(rng, 0.15, 1.4),
        read_noise=noisiness * rng.uniform(1, 1.8),
        column_noise=noisiness * rng.uniform(0, 1),
        column_stripes=rng.uniform(-1.5, 1.5) * rng.integers(2),
        row_noise=noisiness * rng.uniform(0, 0.7) * rng.integers(2),
        shot_noise=rng.uniform(0, 0.25),
        black_level=-rng.uniform(0, 9) if not is_dark and rng.random() < 0.3 else 0.0,
        frame_bits=int(rng.choice([8, 8, 10])),
        threshold=log_uniform(rng, 0.14, 0.45),
        threshold_spread=rng.uniform(0, 0.25),
        off_threshold_ratio=rng.uniform(0.8, 1.25),
        dark_current=log_uniform(rng, 0.002, 0.08 if is_dark else 0.04),
        time_constant_us=log_uniform(rng, 500, 7_000) if is_dark else log_uniform(rng, 50, 1_000),
        refractory_us=log_uniform(rng, 50, 3_000),
        noise_hz=log_uniform(rng, 0.5, 6) if is_dark else log_uniform(rng, 0.02, 2),
        shadow_noise_hz=log_uniform(rng, 2, 40) if rng.random() < 0.15 else 0.0,
        noise_on_share=rng.uniform(0.4, 0.6 if is_dark else 0.95),
        hot_pixels=int(rng.integers(0, 20)),
        flicker_depth=rng.uniform(0.02, 0.2) if rng.random() < 0.05 else 0.0,
        flicker_hz=rng.choice([100.0, 120.0]),
        low_light=LowLight.draw(rng) if not is_dark and rng.random() < 0.04 else None,
    )


class Davis:
    """A simulated sensor, which films a radiance source from `start_us` on."""

    def __init__(
        self, source: RadianceSource, settings: DavisSettings, rng: Generator, start_us: int = 0
    ) -> None:
        self._source, self._settings, self._rng, self._now_us = source, settings, rng, start_us
        area = source.size.width * source.size.height
        mismatch = rng.standard_normal(area, dtype=np.float32) * np.float32(
            settings.threshold_spread
        )
        self._per_threshold = np.exp(mismatch) / np.float32(settings.threshold)
        self._level = np.log(self._photocurrent(start_us))
        # Pixels have fired before, so each starts some way towards its next event.
        head_start = rng.random(area, dtype=np.float32) - np.float32(0.5)
        self._reference = self._level + head_start * np.float32(
            settings.threshold * rng.uniform(0, 1.5)
        )
        self._hot_pixels = rng.integers(area, size=settings.hot_pixels)
        self._hot_hz = np.exp(rng.uniform(np.log(50), np.log(3000), settings.hot_pixels))
        columns = rng.normal(settings.black_level, settings.column_noise, source.size.width)
        columns += settings.column_stripes * (np.arange(len(columns)) % 2 * 2 - 1)
        rows = rng.normal(0, settings.row_noise, (source.size.height, 1))
        self._offsets = columns.astype(np.float32) + rows.astype(np.float32)

    def events_until(self, end_us: int) -> Array:
        """Returns the events since the last call, in no particular order."""
        span_us = end_us - self._now_us
        steps = span_us * self._source.speed_px_per_us / _MAX_STEP_PX
        if self._settings.flicker_depth:
            steps = max(steps, span_us / _FLICKER_STEP_US)
        steps = int(np.clip(np.ceil(steps), 1, _MAX_STEPS_PER_CALL))
        parts = [self._noise(end_us)]
        for step_end_us in np.linspace(self._now_us, end_us, steps + 1)[1:]:
            parts.extend(self._step(round(step_end_us)))
        return join_events(parts)

    def batch_until(self, end_us: int) -> EventBatch:
        """Returns the events since the last call in order of time, as a camera delivers them."""
        start_us = self._now_us
        events = self.events_until(end_us)
        # One window's times fit in 16 bits, which numpy sorts several times faster.
        elapsed_us = (events["t_us"] - start_us).astype(np.min_scalar_type(end_us - start_us))
        return EventBatch(events.take(elapsed_us.argsort(kind="stable")), self._source.size)

    def frame(self, mid_exposure_us: int, exposure_us: int) -> Frame:
        settings = self._settings
        blur_px = exposure_us * self._source.speed_px_per_us
        samples = int(np.clip(round(blur_px / 1.5), 1, _MAX_BLUR_SAMPLES))
        times_us = mid_exposure_us + exposure_us * ((np.arange(samples) + 0.5) / samples - 0.5)
        signal = np.zeros((*self._source.size.shape, *[3] * settings.colour), np.float32)
        for t_us in times_us:
            signal += self._source.light(t_us, colour=settings.colour)
        signal = self._read_out(signal / np.float32(samples))
        levels = 1 << settings.frame_bits
        counts = np.rint(signal * np.float32(levels / 256)).clip(0, levels - 1).astype(np.uint16)
        return Frame(counts << (16 - settings.frame_bits), mid_exposure_us, exposure_us)

    def _read_out(self, light: Array) -> Array:
        """Returns the frame's values for this light, with noise, in 8-bit levels."""
        settings = self._settings
        if settings.low_light:
            return 255 * settings.low_light.darken(light.clip(0, 1) ** (1 / _GAMMA), self._rng)
        signal = light * np.float32(255 * settings.white_level)
        spread = np.sqrt(
            np.float32(settings.shot_noise**2) * signal + np.float32(settings.read_noise**2)
        )
        signal += spread * self._rng.standard_normal(signal.shape, dtype=np.float32)
        return np.asarray(signal + (self._offsets[..., None] if settings.colour else self._offsets))

    def _photocurrent(self, t_us: int) -> Array:
        settings = self._settings
        lamp = 1 + settings.flicker_depth * np.sin(2e-6 * np.pi * settings.flicker_hz * t_us)
        light = self._source.light(t_us).ravel()
        return np.asarray(light * np.float32(lamp) + np.float32(settings.dark_current))

    def _step(self, end_us: int) -> Iterator[Array]:
        settings, span_us = self._settings, end_us - self._now_us
        current = self._photocurrent(end_us)
        # The photoreceptor is a first-order filter whose bandwidth is proportional to the light.
        response = current / (current + np.float32(settings.time_constant_us / span_us))
        change = (np.log(current) - self._level) * response
        self._level += change
        crossings = (self._level - self._reference) * self._per_threshold
        for is_on, threshold in ((True, 1.0), (False, -settings.off_threshold_ratio)):
            pixels = np.flatnonzero(crossings >= threshold if is_on else crossings <= threshold)
            passed = crossings[pixels] / np.float32(threshold)
            size = np.float32(threshold) / self._per_threshold[pixels]
            self._reference[pixels] += np.floor(passed) * size
            counts = np.minimum(passed, max(1, span_us / settings.refractory_us)).astype(np.intp)
            # Each event's time is where the level's straight path crossed its threshold.
            nth = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
            travelled = np.abs(change[pixels] / size) + 1e-6
            to_spare = (np.repeat(passed, counts) - nth - 1) / np.repeat(travelled, counts)
            t_us = end_us - 1 - to_spare.clip(0, 1) * (span_us - 1)
            yield self._events(t_us, np.repeat(pixels, counts), np.array(is_on))
        self._now_us = end_us

    def _noise(self, end_us: int) -> Array:
        rng, area, span_s = self._rng, len(self._level), (end_us - self._now_us) / 1e6
        shot = rng.integers(area, size=rng.poisson(self._settings.noise_hz * area * span_s))
        if_black = rng.integers(
            area, size=rng.poisson(self._settings.shadow_noise_hz * area * span_s)
        )
        shadows = if_black[np.exp(self._level[if_black]) < rng.exponential(_SHADOW, len(if_black))]
        hot = np.repeat(self._hot_pixels, rng.poisson(self._hot_hz * span_s))
        pixels = np.concatenate([shot, shadows, hot])
        on = rng.random(len(pixels)) < self._settings.noise_on_share
        return self._events(rng.integers(self._now_us, end_us, len(pixels)), pixels, on)

    def _events(self, t_us: Array, pixels: Array, on: Array) -> Array:
        y, x = np.divmod(pixels.astype(np.uint32), np.uint32(self._source.size.width))
        return make_events(t_us, x, y, on)


def luminance(rgb: Array) -> Array:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def linear_light(srgb: Array, gamma: float = _GAMMA) -> Array:
    """Converts uint8 sRGB pixels to linear float32 light."""
    return cv2.LUT(srgb, np.linspace(0, 1, 256, dtype=np.float32) ** np.float32(gamma))
