"""Writes a labelled clip of a scene, from a camera that circles it."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from evseg_ros.cell_defaults import BASE_FRAME
from evseg_ros.files import write_image
from evseg_ros.offline.simulation.datasets.clip_names import (
    CLIP_NAME,
    GRASPS_NAME,
    SIMULATED_NAME,
    TRUTH_FOLDER,
)
from evseg_ros.offline.simulation.radiance.lamps import SwitchedLamp
from evseg_ros.offline.simulation.radiance.moving_camera import MovingCamera
from evseg_ros.offline.simulation.robot.parts import corners
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.scenes.footprints import polygon_around, true_footprint
from evseg_ros.offline.simulation.scenes.renderer import RENDER_SIZE, Renderer, Viewpoint
from evseg_ros.offline.simulation.scenes.scene import Scene, random_scene
from evseg_ros.offline.simulation.scenes.themes import MIXED, Theme
from evseg_ros.offline.simulation.sensor.davis import DavisSettings
from evseg_ros.offline.simulation.sensor.driver_bags import CAMERA_FRAME, DriverBag
from evseg_ros.offline.simulation.sensor.filming import film
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.bag_writer import new_bag
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import DAVIS346, EventBatch, Frame
from evseg_ros.sensor.poses import Transform
from evseg_ros.windows.window import WINDOW_US

_SPREAD_OUT = replace(
    MIXED, twin_shares=(0,), beside_shares=(0.2,), stack_shares=(0,), spread=(0.8, 0.9)
)
_SENSOR = DavisSettings(threshold=0.35, dark_current=0.003, time_constant_us=150, noise_hz=0.2)
_FRAME_INTERVAL_US = 40_000
_DARK_GAIN = 0.07
_TURN_PER_US = 0.6e-6


def _orbit(start: Viewpoint, t_us: float) -> Viewpoint:
    angle = _TURN_PER_US * t_us
    # The sway keeps the middle of the picture moving, so that it makes events too.
    sway = 0.06 * start.distance_m * np.array([np.cos(6 * angle), np.sin(6 * angle), 0])
    return replace(start, azimuth=start.azimuth + angle, target_m=start.target_m + sway)


def write_clip(
    folder: Path,
    assets: Assets,
    theme: Theme | None,
    windows: int,
    objects: int,
    seed: int,
    *,
    driver: str | None = None,
    stays_lit: bool = False,
) -> None:
    """Writes an aedat4 file, and each window's true mask as `truth/<stamp_us>.png`.

    If `driver` names a driver's format, it writes a labelled bag instead. The light is dimmed
    half-way through the clip, unless `stays_lit` is set.
    """
    rng = np.random.default_rng(seed)
    scene = random_scene(rng, assets, theme or _SPREAD_OUT, objects)
    end_us = windows * WINDOW_US
    with closing(Renderer(scene)) as renderer:
        renderer.relight(rng)
        start = Viewpoint(
            np.array([0, 0, 0.02]),
            2.1 * scene.radius_m,
            tilt=0.6,
            azimuth=rng.uniform(0, 2 * np.pi),
        )
        orbit = MovingCamera(renderer, partial(_orbit, start), speed_px=6, kept=16)
        source = SwitchedLamp(orbit, end_us / 2, 2 * WINDOW_US, (1, 1 if stays_lit else _DARK_GAIN))
        items = film(source, _SENSOR, rng, end_us=end_us, frame_interval_us=_FRAME_INTERVAL_US)
        if driver:
            with new_bag(folder) as bag:
                _write_bag(DriverBag(bag, driver), _from_zero(items), orbit, start)
                _write_grasps(_truth_folder(bag.folder), scene)
            return
        truth = _truth_folder(folder)

        def save_truth(stamp_us: int) -> None:
            write_image(truth / f"{stamp_us}.png", orbit.instances(stamp_us))

        write_aedat4(folder / CLIP_NAME, DAVIS346, _each_window(_from_zero(items), save_truth))


def _truth_folder(folder: Path) -> Path:
    (truth := folder / TRUTH_FOLDER).mkdir(parents=True, exist_ok=True)
    (truth / SIMULATED_NAME).touch()
    return truth


def _each_window(
    items: Iterator[EventBatch | Frame], call: Callable[[int], None]
) -> Iterator[EventBatch | Frame]:
    """Passes the items on, and calls `call` with each window's end while its render is cached."""
    stamp_us = 0
    for item in items:
        yield item
        if isinstance(item, EventBatch):
            call(stamp_us := stamp_us + WINDOW_US)


def _write_bag(
    bag: DriverBag, items: Iterator[EventBatch | Frame], orbit: MovingCamera, start: Viewpoint
) -> None:
    def write_pose(t_us: int) -> None:
        pose = _orbit(start, t_us).optical_pose
        bag.write(Transform.from_matrix(BASE_FRAME, CAMERA_FRAME, pose, 1000 * t_us))

    def write_window(stamp_us: int) -> None:
        bag.write_truth(stamp_us, orbit.instances(stamp_us))
        write_pose(stamp_us + WINDOW_US // 2)
        write_pose(stamp_us + WINDOW_US)

    focal_px = RENDER_SIZE.height / 2 / np.tan(start.vertical_field / 2)
    fx, fy = (focal_px * np.divide(DAVIS346, RENDER_SIZE)).tolist()
    cx, cy = ((side - 1) / 2 for side in DAVIS346)
    bag.write(Calibration(DAVIS346, (fx, 0, cx, 0, fy, cy, 0, 0, 1), (0,) * 5))
    write_pose(0)
    write_pose(WINDOW_US)
    for item in _each_window(items, write_window):
        bag.write(item)


def _write_grasps(folder: Path, scene: Scene) -> None:
    """Writes each object's footprint, and a grasp across its narrowest side, as one line."""
    objects = []
    for number in range(1, len(scene.classes)):
        true = true_footprint(corners(scene, number))
        # This is half a turn about the horizontal axis that takes y to the closing direction.
        half = (true.yaw + np.pi / 2) / 2
        grasp = {
            "frame": BASE_FRAME,
            "position": [*true.centroid.tolist(), true.top / 2],
            "orientation": [np.cos(half), np.sin(half), 0, 0],
            "width": true.width,
            "top": true.top,
            "footprint": polygon_around(true.points).round(5).tolist(),
        }
        objects.append({"id": number, "grasp": grasp})
    (folder / GRASPS_NAME).write_text(json.dumps({"stamp_us": 0, "objects": objects}) + "\n")


def _from_zero(items: Iterator[EventBatch | Frame]) -> Iterator[EventBatch | Frame]:
    """Moves the first event to time zero.

    Windows start at the first event, so they then end on the stamps of the true masks.
    """
    first = next(items)
    assert isinstance(first, EventBatch)
    first.events["t_us"][:1] = 0
    yield first
    yield from items
