"""Films a labelled picture under random conditions, to make one of the segmenter's samples."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.datasets.pictures import Picture
from evseg_ros.offline.simulation.datasets.training_windows import training_windows
from evseg_ros.offline.simulation.radiance.lamps import SwitchedLamp
from evseg_ros.offline.simulation.radiance.optics import Projection, project
from evseg_ros.offline.simulation.radiance.stills import MovingStill, camera_flow
from evseg_ros.offline.simulation.sensor.davis import (
    DavisSettings,
    RadianceSource,
    log_uniform,
    random_settings,
)
from evseg_ros.offline.simulation.sensor.filming import film_with_frames_at
from evseg_ros.offline.simulation.sensor.real_noise import RealNoise
from evseg_ros.sensor.data import Size
from evseg_ros.windows.window import MAX_FRAME_AGE_US, WINDOW_US, Window

_FRAMELESS_SHARE = 0.12
_AT_REST_SHARE = 0.2
_MOVER_SHARE = 0.15
_SWITCHED_SHARE = 0.08
_REAL_NOISE_SHARE = 0.25
# The pipeline averages dark frames before the detector sees them.
_DIM_WHITE, _AVERAGED_SHARE, _MOST_AVERAGED = 0.13, 0.55, 12
# A hand-held camera indoors gives frames at about 8 Hz, and exposes them for much of that time.
_HAND_HELD_SHARE = 0.05
_HAND_HELD_INTERVAL_US = 125_000


def film_sample(
    picture: Picture,
    size: Size,
    rng: Generator,
    frameless_history_us: int,
    noise: RealNoise | None = None,
) -> tuple[list[Window], Array]:
    """Returns consecutive windows of this size, and the (H, W) instances at the last one's end.

    The windows reach back to the frame's time or, without a frame, over `frameless_history_us`.
    """
    projection = project(picture, size, rng)
    has_frame = rng.random() >= _FRAMELESS_SHARE
    exposure_us, age_us = _exposure_and_age_us(rng)
    history_us = max(age_us, WINDOW_US) if has_frame else frameless_history_us
    end_us = math.ceil(history_us / WINDOW_US) * WINDOW_US
    source: RadianceSource = _set_in_motion(projection, end_us, rng, has_frame=has_frame)

    sensor = random_settings(rng)
    if has_frame and sensor.white_level > 0.4 and rng.random() < _SWITCHED_SHARE:
        dim, fade_us = log_uniform(rng, 0.04, 0.5), log_uniform(rng, 5_000, 100_000)
        gains = (1, dim) if rng.random() < 0.6 else (dim, 1)
        source = SwitchedLamp(source, rng.uniform(-fade_us, end_us), fade_us, gains)
    if sensor.white_level < _DIM_WHITE and rng.random() < _AVERAGED_SHARE:
        sensor = _as_if_averaged(sensor, rng.uniform(2, _MOST_AVERAGED))

    frame_times_us = [end_us - age_us] if has_frame else []
    items = film_with_frames_at(source, sensor, rng, end_us, frame_times_us, exposure_us)
    if noise and rng.random() < _REAL_NOISE_SHARE:
        items = noise.added_to_stream(items, rng)
    return list(training_windows(items, size, end_us)), projection.instances


def _exposure_and_age_us(rng: Generator) -> tuple[int, int]:
    """Draws a frame's exposure, and the time from the exposure's middle to the sample's end."""
    exposure_us = int(log_uniform(rng, 1_000, rng.choice([10_000, 25_000, 25_000, 100_000])))
    oldest_us = rng.choice([0, 40_000, 100_000, MAX_FRAME_AGE_US], p=[0.42, 0.47, 0.07, 0.04])
    if rng.random() < _HAND_HELD_SHARE:
        oldest_us = _HAND_HELD_INTERVAL_US
        exposure_us = int(rng.uniform(0.25, 1) * _HAND_HELD_INTERVAL_US)
    # The synchroniser uses a frame only if it is not too old, and if its exposure is over by half
    # a window after the window's end.
    age_us = int(oldest_us * rng.random()) + max(0, (exposure_us - WINDOW_US) // 2)
    return exposure_us, min(age_us, MAX_FRAME_AGE_US)


def _set_in_motion(
    projection: Projection, end_us: int, rng: Generator, *, has_frame: bool
) -> MovingStill:
    """Moves the camera and some objects, so that they reach their labelled places at `end_us`."""
    rgb, instances, depth_m = projection
    # Without a frame, a camera at rest would see nothing.
    is_at_rest = has_frame and rng.random() < _AT_REST_SHARE
    speed_px = (
        0.0
        if is_at_rest
        else log_uniform(rng, 0.5 if has_frame else 1.2, rng.choice([6, 6, 6, 24]))
    )
    flow = camera_flow(rng, Size(*instances.shape[::-1]), speed_px, depth_m)
    mover, mover_flow = None, np.zeros(2)
    if instances.any() and rng.random() < (3 if is_at_rest else 0.6) * _MOVER_SHARE:
        moves = rng.random(int(instances.max()) + 1) < rng.uniform(0.2, 1)
        mover, mover_flow = moves[instances] & (instances > 0), rng.normal(0, rng.choice([2, 6]), 2)
    return MovingStill(rgb, flow, end_us, mover, (mover_flow[0], mover_flow[1]))


def _as_if_averaged(sensor: DavisSettings, frames: float) -> DavisSettings:
    """Lowers the noise that changes from frame to frame, as averaging this many frames would."""
    share = frames**-0.5
    return replace(
        sensor,
        read_noise=share * sensor.read_noise,
        shot_noise=share * sensor.shot_noise,
        frame_bits=12,
    )
