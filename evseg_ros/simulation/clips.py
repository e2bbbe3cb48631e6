"""Films a scene with a camera that circles it, rendering every step."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from evseg_ros.files import write_image
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame
from evseg_ros.simulation.assets import Assets
from evseg_ros.simulation.davis import DavisSettings
from evseg_ros.simulation.filming import film
from evseg_ros.simulation.flights import Flight
from evseg_ros.simulation.lamps import Switched
from evseg_ros.simulation.renderer import Renderer, Viewpoint
from evseg_ros.simulation.scene import random_scene
from evseg_ros.simulation.themes import MIXED, Theme
from evseg_ros.windows.window import WINDOW_US

CLIP_NAME = "clip.aedat4"

_SPREAD_OUT = replace(
    MIXED, twin_shares=(0,), beside_shares=(0.2,), stack_shares=(0,), spread=(0.8, 0.9)
)
_SENSOR = DavisSettings(threshold=0.35, dark_current=0.003, time_constant_us=150, noise_hz=0.2)
_FRAME_INTERVAL_US = 40_000
_DARK_GAIN = 0.07
_TURN_PER_US = 0.6e-6


def _orbit(start: Viewpoint, t_us: float) -> Viewpoint:
    angle = _TURN_PER_US * t_us
    # The sway keeps the middle of the picture moving, and so making events.
    sway = 0.06 * start.distance_m * np.array([np.cos(6 * angle), np.sin(6 * angle), 0])
    return replace(start, azimuth=start.azimuth + angle, target_m=start.target_m + sway)


def write_clip(
    folder: Path, assets: Assets, theme: Theme | None, windows: int, objects: int, seed: int
) -> None:
    """Writes the recording, in which the light goes out halfway, and `truth/<stamp_us>.png`."""
    rng = np.random.default_rng(seed)
    scene = random_scene(rng, assets, theme or _SPREAD_OUT, objects)
    end_us = windows * WINDOW_US
    (folder / "truth").mkdir(parents=True, exist_ok=True)
    with closing(Renderer(scene)) as renderer:
        renderer.relight(rng)
        start = Viewpoint(
            np.array([0, 0, 0.02]),
            2.1 * scene.radius_m,
            tilt=0.6,
            azimuth=rng.uniform(0, 2 * np.pi),
        )
        orbit = Flight(renderer, partial(_orbit, start), speed_px=6)
        footage = Switched(orbit, end_us / 2, 2 * WINDOW_US, (1, _DARK_GAIN))
        items = film(footage, _SENSOR, rng, end_us=end_us, frame_interval_us=_FRAME_INTERVAL_US)
        write_aedat4(folder / CLIP_NAME, DAVIS346, _from_zero(items))
        for stamp_us in range(WINDOW_US, end_us + 1, WINDOW_US):
            write_image(folder / "truth" / f"{stamp_us}.png", orbit.instances(stamp_us))


def _from_zero(items: Iterator[EventBatch | Frame]) -> Iterator[EventBatch | Frame]:
    """Windows start at the first event. At time zero, it makes them end on the truth's stamps."""
    first = next(items)
    assert isinstance(first, EventBatch)
    first.events["t_us"][:1] = 0
    yield first
    yield from items
