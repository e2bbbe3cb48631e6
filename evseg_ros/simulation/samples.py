"""Films a labelled picture under random conditions, to make one training sample."""

import cv2
import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array
from evseg_ros.sensor.data import DAVIS346
from evseg_ros.simulation.davis import Davis, Footage, linear_light, log_uniform, random_settings
from evseg_ros.simulation.lamps import Switched
from evseg_ros.simulation.pictures import Picture
from evseg_ros.simulation.stills import MovingStill, camera_flow, pixel_grid, warp
from evseg_ros.simulation.textures import smooth_noise
from evseg_ros.windows.filters import filter_events
from evseg_ros.windows.window import MAX_FRAME_AGE_US, WINDOW_US, Window

# The moment that a sample's labels describe. Far enough from zero for the oldest frame.
_NOW_US = 40 * WINDOW_US
_FRAMELESS_SHARE = 0.15
_AT_REST_SHARE = 0.2
_MOVER_SHARE = 0.15
_SWITCHED_SHARE = 0.08


def film_sample(
    picture: Picture, rng: Generator, frameless_history_us: int
) -> tuple[list[Window], Array]:
    """Consecutive windows, and the (H, W) instances at the end of the last."""
    rgb, instances, depth_m = _through_the_lens(picture, rng)
    has_frame = rng.random() >= _FRAMELESS_SHARE
    is_at_rest = has_frame and rng.random() < _AT_REST_SHARE
    speed_px = (
        0.0 if is_at_rest else log_uniform(rng, 0.5 if has_frame else 1.2, rng.choice([6, 6, 18]))
    )
    flow = camera_flow(rng, DAVIS346, speed_px, depth_m)
    mover, mover_flow = None, np.zeros(2)
    if instances.any() and rng.random() < (3 if is_at_rest else 0.6) * _MOVER_SHARE:
        moves = rng.random(int(instances.max()) + 1) < rng.uniform(0.2, 1)
        mover, mover_flow = moves[instances] & (instances > 0), rng.normal(0, 3, 2)
    footage: Footage = MovingStill(rgb, flow, _NOW_US, mover, (mover_flow[0], mover_flow[1]))

    exposure_us = int(log_uniform(rng, 1_000, rng.choice([25_000, 25_000, 100_000])))
    oldest_us = rng.choice([0, 40_000, 100_000, MAX_FRAME_AGE_US], p=[0.35, 0.53, 0.08, 0.04])
    age_us = int(oldest_us * rng.random()) + max(0, (exposure_us - WINDOW_US) // 2)
    history_us = max(age_us, WINDOW_US) if has_frame else frameless_history_us
    first_us = (_NOW_US - history_us) // WINDOW_US * WINDOW_US

    sensor = random_settings(rng)
    if has_frame and sensor.white_level > 0.4 and rng.random() < _SWITCHED_SHARE:
        dim, fade_us = log_uniform(rng, 0.04, 0.5), log_uniform(rng, 5_000, 100_000)
        gains = (1, dim) if rng.random() < 0.6 else (dim, 1)
        footage = Switched(footage, rng.uniform(first_us - fade_us, _NOW_US), fade_us, gains)
    davis = Davis(footage, sensor, rng, first_us)
    frame = davis.frame(_NOW_US - age_us, exposure_us) if has_frame else None
    windows = []
    for start_us in range(first_us, _NOW_US, WINDOW_US):
        events = filter_events(davis.events_until(start_us + WINDOW_US), DAVIS346)
        windows.append(Window(start_us, start_us + WINDOW_US, DAVIS346, events, frame))
    return windows, instances


def _through_the_lens(picture: Picture, rng: Generator) -> tuple[Array, Array, Array | None]:
    """Linear light, instances and depth at the sensor's size, cropped, distorted and relit."""
    height, width = picture.instances.shape
    centred = pixel_grid(DAVIS346) - (np.array(DAVIS346, np.float32) - 1) / 2
    radius_squared = (centred[..., 0] ** 2 + centred[..., 1] ** 2) / np.float32(216**2)
    barrel = rng.uniform(0, 0.18)
    bulge = (1 + np.float32(barrel) * radius_squared) / np.float32(1 + 0.8 * barrel)
    scale = min(width / DAVIS346.width, height / DAVIS346.height) * min(1, rng.uniform(0.65, 1.15))
    # A rendered view has a camera pose of its own, whereas the few photos need turning.
    angle = rng.choice([0, np.pi]) + rng.normal(0, 0.1) if picture.depth_m is None else 0
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    slack = np.array([width, height]) - scale * np.array(DAVIS346)
    centre = (np.array([width, height]) - 1 + slack * rng.uniform(-1, 1, 2)) / 2
    placement = np.column_stack([turn * scale * (rng.choice([-1, 1]), 1), centre])
    sources = cv2.transform(centred * cv2.merge([bulge, bulge]), placement)

    rgb = warp(linear_light(picture.rgb, rng.uniform(1.5, 2.6)), sources)
    instances = warp(picture.instances, sources, cv2.INTER_NEAREST)
    depth_m = picture.depth_m
    if depth_m is not None:
        depth_m = warp(depth_m, sources[::8, ::8] * np.float32(depth_m.shape[1] / width))
    if rng.random() < 0.08:
        _add_fingers(rgb, instances, rng)

    lighting = smooth_noise(rng, (int(rng.integers(2, 6)),) * 2, rgb.shape)
    lighting *= np.float32(rng.uniform(0, 0.35))
    if rng.random() < 0.15:
        # The edge of a shadow cast by something out of view.
        edge = smooth_noise(rng, (3, 4), rgb.shape) * np.float32(log_uniform(rng, 3, 60))
        lighting -= edge.clip(0, 1) * np.float32(rng.uniform(0.3, 1.3))
    vignette = 1 - np.float32(rng.uniform(0, 0.6)) * radius_squared
    rgb *= cv2.merge([np.exp(lighting) * vignette] * 3)
    vividness, glare = rng.uniform(0.4, 1.05), rng.uniform(0, 0.04) * rng.random()
    mix = (vividness * np.eye(3) + (1 - vividness) / 3) * np.exp(rng.normal(0, 0.12, (3, 1)))
    mix = mix[:, rng.permutation(3)] if rng.random() < 0.3 else mix
    # Exposure is set for the scene, so a dark table is not always a dark picture.
    white = max(float(np.percentile(rgb[::8, ::8], 97)), 0.02) ** rng.uniform(0.6, 1)
    rgb = cv2.transform(rgb, np.column_stack([mix / white, np.full(3, glare)])).clip(0)
    defocus_px = log_uniform(rng, 1, 3) if rng.random() < 0.12 else rng.uniform(0.3, 0.9)
    return cv2.GaussianBlur(rgb, (0, 0), defocus_px), instances, depth_m


def _add_fingers(rgb: Array, instances: Array, rng: Generator) -> None:
    """Paints a gripper's two fingers, which are never objects, over the picture's lower edge."""
    width, height = DAVIS346
    gap, base, tip, length, toe_in = rng.uniform((20, 25, 8, 30, -10), (120, 60, 25, 110, 30))
    outline = np.array([(0, 0), (base, 0), (tip - toe_in, -length), (-toe_in, -length)])
    shade = log_uniform(rng, 0.01, 0.7)
    for side in (-1, 1):
        corners = (np.add(outline, (gap, 0)) * (side, 1) + (width / 2, height)).astype(np.int32)
        cv2.fillConvexPoly(rgb, corners, (shade,) * 3)
        cv2.line(rgb, corners[0].tolist(), corners[3].tolist(), (shade * 0.4,) * 3, 4)
        cv2.fillConvexPoly(instances, corners, (0,))
