"""Films an animation under random conditions, to make one of the tracker's training sequences."""

from collections.abc import Iterator
from dataclasses import replace

from numpy.random import Generator

from evseg_ros.offline.simulation.datasets.training_windows import training_windows
from evseg_ros.offline.simulation.radiance.animation import Animation
from evseg_ros.offline.simulation.radiance.lamps import SwitchedLamp
from evseg_ros.offline.simulation.sensor.davis import (
    LowLight,
    RadianceSource,
    log_uniform,
    random_settings,
)
from evseg_ros.offline.simulation.sensor.filming import film
from evseg_ros.windows.window import WINDOW_US, Window

# This maps each interval between frames to its chance. Zero means that there are no frames.
_FRAME_INTERVALS_US = {WINDOW_US: 0.62, 40_000: 0.22, 120_000: 0.07, 0: 0.09}
_SWITCHED_SHARE = 0.55
_LOW_LIGHT_SHARE = 0.14
_LIT_ABOVE = 0.3


def film_sequence(animation: Animation, rng: Generator) -> Iterator[Window]:
    """Yields the animation's windows. Over many sequences, about half of them are dark."""
    end_us = (len(animation.times) - 1) * WINDOW_US
    sensor = min((random_settings(rng) for _ in range(2)), key=lambda drawn: drawn.white_level)
    source: RadianceSource = animation
    if sensor.white_level > _LIT_ABOVE and rng.random() < _SWITCHED_SHARE:
        dim, fade_us = log_uniform(rng, 0.012, 0.2), log_uniform(rng, 2_000, 150_000)
        gains = (1, dim) if rng.random() < 0.75 else (dim, 1)
        source = SwitchedLamp(animation, rng.uniform(0.05, 0.6) * end_us, fade_us, gains)
        sensor = replace(sensor, shadow_noise_hz=log_uniform(rng, 0.3, 6))
    elif rng.random() < _LOW_LIGHT_SHARE:
        sensor = replace(sensor, low_light=LowLight.draw(rng), colour=rng.random() < 0.6)
    interval_us = int(rng.choice(list(_FRAME_INTERVALS_US), p=list(_FRAME_INTERVALS_US.values())))
    exposure_us = int(log_uniform(rng, 1_000, max(0.9 * interval_us, 1_000)))
    items = film(
        source, sensor, rng, end_us=end_us, frame_interval_us=interval_us, exposure_us=exposure_us
    )
    return training_windows(items, animation.size, end_us)
