"""Films a labelled picture under random conditions, to make one training sample."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.radiance.lamps import SwitchedLamp
from evseg_ros.offline.simulation.radiance.optics import project
from evseg_ros.offline.simulation.radiance.stills import MovingStill, camera_flow
from evseg_ros.offline.simulation.sensor.davis import (
    Davis,
    DavisSettings,
    RadianceSource,
    log_uniform,
    random_settings,
)
from evseg_ros.offline.simulation.sensor.real_noise import RealNoise
from evseg_ros.sensor.data import DAVIS346, Size, join_events
from evseg_ros.windows.filters import filter_events
from evseg_ros.windows.window import MAX_FRAME_AGE_US, WINDOW_US, Window

# The moment that a sample's labels describe. Far enough from zero for the oldest frame.
_NOW_US = 40 * WINDOW_US
_FRAMELESS_SHARE = 0.12
_AT_REST_SHARE = 0.2
_MOVER_SHARE = 0.15
_SWITCHED_SHARE = 0.08
_REAL_NOISE_SHARE = 0.25
# The pipeline averages dark frames before the detector sees them.
_DIM_WHITE, _AVERAGED_SHARE, _MOST_AVERAGED = 0.13, 0.55, 12
# A hand-held camera indoors: frames at about 8 Hz, exposed for much of that time.
_HAND_HELD_SHARE = 0.05
_HAND_HELD_INTERVAL_US = 125_000


def film_sample(
    picture: Picture,
    size: Size,
    rng: Generator,
    frameless_history_us: int,
    noise: RealNoise | None = None,
) -> tuple[list[Window], Array]:
    """Consecutive windows from `size` pixels of the sensor, and the instances at their end."""
    rgb, instances, depth_m = project(picture, size, rng)
    has_frame = rng.random() >= _FRAMELESS_SHARE
    is_at_rest = has_frame and rng.random() < _AT_REST_SHARE
    speed_px = (
        0.0
        if is_at_rest
        else log_uniform(rng, 0.5 if has_frame else 1.2, rng.choice([6, 6, 6, 24]))
    )
    flow = camera_flow(rng, size, speed_px, depth_m)
    mover, mover_flow = None, np.zeros(2)
    if instances.any() and rng.random() < (3 if is_at_rest else 0.6) * _MOVER_SHARE:
        moves = rng.random(int(instances.max()) + 1) < rng.uniform(0.2, 1)
        mover, mover_flow = moves[instances] & (instances > 0), rng.normal(0, rng.choice([2, 6]), 2)
    source: RadianceSource = MovingStill(rgb, flow, _NOW_US, mover, (mover_flow[0], mover_flow[1]))

    exposure_us = int(log_uniform(rng, 1_000, rng.choice([10_000, 25_000, 25_000, 100_000])))
    oldest_us = rng.choice([0, 40_000, 100_000, MAX_FRAME_AGE_US], p=[0.42, 0.47, 0.07, 0.04])
    if rng.random() < _HAND_HELD_SHARE:
        oldest_us = _HAND_HELD_INTERVAL_US
        exposure_us = int(rng.uniform(0.25, 1) * _HAND_HELD_INTERVAL_US)
    age_us = int(oldest_us * rng.random()) + max(0, (exposure_us - WINDOW_US) // 2)
    history_us = max(age_us, WINDOW_US) if has_frame else frameless_history_us
    first_us = (_NOW_US - history_us) // WINDOW_US * WINDOW_US

    sensor = random_settings(rng)
    if has_frame and sensor.white_level > 0.4 and rng.random() < _SWITCHED_SHARE:
        dim, fade_us = log_uniform(rng, 0.04, 0.5), log_uniform(rng, 5_000, 100_000)
        gains = (1, dim) if rng.random() < 0.6 else (dim, 1)
        source = SwitchedLamp(source, rng.uniform(first_us - fade_us, _NOW_US), fade_us, gains)
    if sensor.white_level < _DIM_WHITE and rng.random() < _AVERAGED_SHARE:
        sensor = _as_if_averaged(sensor, rng.uniform(2, _MOST_AVERAGED))
    davis = Davis(source, sensor, rng, first_us)
    frame = davis.frame(_NOW_US - age_us, exposure_us) if has_frame else None
    noise = noise if noise and rng.random() < _REAL_NOISE_SHARE else None
    offset_px = rng.integers(DAVIS346) if noise else np.zeros(2)
    if noise and frame:
        frame = noise.added_to(frame, rng)
    windows = []
    for start_us in range(first_us, _NOW_US, WINDOW_US):
        events = davis.events_until(start_us + WINDOW_US)
        if noise:
            events = join_events([events, noise.events(start_us, size, offset_px, rng)])
        events = filter_events(events, size)
        windows.append(Window(start_us, start_us + WINDOW_US, size, events, frame))
    return windows, instances


def _as_if_averaged(sensor: DavisSettings, frames: float) -> DavisSettings:
    """Only the noise that changes from frame to frame is sure to fall."""
    share = frames**-0.5
    return replace(
        sensor,
        read_noise=share * sensor.read_noise,
        shot_noise=share * sensor.shot_noise,
        frame_bits=12,
    )
