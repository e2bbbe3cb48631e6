"""Rendered scenes as cases: objects on a table, a picking cell's scan, and bare tables.

The table scenes vary as in Table I of the Bimodal SegNet paper. Open OpenGL before importing this.
"""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import cv2
import numpy as np

from cases.clips import Clip, numbered_truths
from evseg_ros.arrays import Array
from evseg_ros.offline.evaluation.cases import Case, CaseData, Truth
from evseg_ros.offline.evaluation.photos import END_US, Condition, slide
from evseg_ros.offline.simulation.radiance.moving_camera import MovingCamera
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.scenes.renderer import RENDER_SIZE, Renderer, Viewpoint
from evseg_ros.offline.simulation.scenes.scene import random_scene
from evseg_ros.offline.simulation.scenes.themes import BARE, MIXED
from evseg_ros.offline.simulation.sensor.davis import (
    DARK,
    DavisSettings,
    RadianceSource,
    linear_light,
)
from evseg_ros.offline.simulation.sensor.filming import film
from evseg_ros.sensor.data import DAVIS346, EventBatch
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US
from picks.cells import CellSetup, filmed_cell

# A bare table slides this fast, so that it stays within the rendered picture.
_BARE_SPEED_PX = 2
_FOCAL_LENGTH_PX = 307
_ARC_RADIUS_M = 0.2
_TURNING_SHARE = {"linear": 0.0, "partly rotating": 0.5, "rotating": 1.0}


@dataclass(frozen=True)
class SceneConditions:
    """The scene and the camera's motion. The defaults are the paper's."""

    objects: int = 6
    is_dark: bool = False
    trajectory: Literal["linear", "partly rotating", "rotating"] = "rotating"
    speed_m_per_s: float = 0.15
    height_m: float = 0.62


TABLE_SCENES = {
    **{f"{count} objects": SceneConditions(objects=count) for count in (2, 4, 6, 8, 10)},
    "Low light": SceneConditions(is_dark=True),
    "Linear motion": SceneConditions(trajectory="linear"),
    "Partly rotating": SceneConditions(trajectory="partly rotating"),
    "0.1 m/s": SceneConditions(speed_m_per_s=0.1),
    "0.3 m/s": SceneConditions(speed_m_per_s=0.3),
    "0.82 m high": SceneConditions(height_m=0.82),
    # These two are not in the paper.
    "1 m/s": SceneConditions(speed_m_per_s=1),
    "1 object, low light": SceneConditions(objects=1, is_dark=True),
}


# Each scan has the number of objects in the picking cell, and whether it is dark.
SCANS = {
    "Picking, 1 object": (1, False),
    "Picking, 1 object, dark": (1, True),
    "Picking, 6 objects": (6, False),
    "Picking, 6 objects, dark": (6, True),
}


def table_case(conditions: SceneConditions, assets: Assets, seed: int) -> Case:
    """Returns objects on a table. Cases with the same seed and object count share their scene."""
    return Case(f"table {seed}", "tables", partial(_load_table, conditions, assets, seed))


def scan_case(objects: int, is_dark: bool, assets: Assets, seed: int) -> Case:
    """Returns the view from above, some way into the scan that comes before a pick."""
    return Case(f"scan {seed}", "scans", partial(_load_scan, objects, is_dark, assets, seed))


def bare_case(condition: Condition, assets: Assets, seed: int) -> Case:
    """Returns a bare table or an empty bin, where any reported object is a false alarm."""
    return Case(f"bare scene {seed}", "bare scenes", partial(_load_bare, condition, assets, seed))


def orbit_clip(assets: Assets, windows: int, seed: int) -> Clip:
    """Films the paper's default scene in the dark, with a true mask for each of the windows."""
    conditions, rng = SceneConditions(), np.random.default_rng([seed, windows])
    scene = random_scene(rng, assets, MIXED, conditions.objects)
    with closing(Renderer(scene)) as renderer:
        camera = _moving_camera(conditions, renderer, rng)
        items = []
        labels: list[Array] = []
        for item in film(camera, DARK, rng, end_us=windows * WINDOW_US):
            items.append(item)
            # The camera still holds the render of this window's end.
            if isinstance(item, EventBatch):
                labels.append(camera.instances(WINDOW_US * (len(labels) + 1)))
    return Clip(items, numbered_truths(labels))


def _load_table(conditions: SceneConditions, assets: Assets, seed: int, _: Settings) -> CaseData:
    rng = np.random.default_rng([seed, conditions.objects])
    scene = random_scene(rng, assets, MIXED, conditions.objects)
    with closing(Renderer(scene)) as renderer:
        return _film(_moving_camera(conditions, renderer, rng), conditions.is_dark, rng)


def _load_scan(objects: int, is_dark: bool, assets: Assets, seed: int, _: Settings) -> CaseData:
    rng = np.random.default_rng([seed, objects])
    with filmed_cell(rng, assets, CellSetup(objects)) as cell:
        return _film(cell.source, is_dark, rng)


def _film(camera: MovingCamera, is_dark: bool, rng: np.random.Generator) -> CaseData:
    """Films the whole case now, while the renderer is open. Only the last window has a truth."""
    items = list(film(camera, DARK if is_dark else DavisSettings(), rng, end_us=END_US))
    return CaseData(items, iter([Truth(END_US, camera.instances(END_US))]))


def _moving_camera(
    conditions: SceneConditions, renderer: Renderer, rng: np.random.Generator
) -> MovingCamera:
    renderer.relight(rng)
    path = partial(_viewpoint, conditions, rng.uniform(0, 2 * np.pi))
    renderer.expose(path(END_US))
    speed_px = _FOCAL_LENGTH_PX * conditions.speed_m_per_s / conditions.height_m * WINDOW_US / 1e6
    return MovingCamera(renderer, path, speed_px)


def _viewpoint(conditions: SceneConditions, azimuth: float, t_us: float) -> Viewpoint:
    """Moves the camera partly on an arc about the objects, and partly in a straight line."""
    travel_m = conditions.speed_m_per_s * (t_us - END_US) / 1e6
    turning = _TURNING_SHARE[conditions.trajectory]
    return Viewpoint(
        target_m=(1 - turning) * travel_m * np.array([np.cos(azimuth), np.sin(azimuth), 0]),
        distance_m=float(np.hypot(conditions.height_m, _ARC_RADIUS_M)),
        tilt=float(np.arctan2(_ARC_RADIUS_M, conditions.height_m)),
        azimuth=azimuth + turning * travel_m / _ARC_RADIUS_M,
    )


@dataclass(frozen=True)
class _CentreCrop:
    """The middle of a larger source, without the false shapes of its mirrored edges."""

    source: RadianceSource
    size = DAVIS346

    @property
    def speed_px_per_us(self) -> float:
        return self.source.speed_px_per_us

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        left, top = np.subtract(self.source.size, self.size) // 2
        whole = self.source.light(t_us, colour=colour)
        return whole[top : top + self.size.height, left : left + self.size.width]


def _load_bare(condition: Condition, assets: Assets, seed: int, _: Settings) -> CaseData:
    rng = np.random.default_rng([seed, 0])
    scene = random_scene(rng, assets, replace(BARE, sheet_chance=0))
    distance_m, tilt, azimuth = rng.uniform((0.3, 0, 0), (0.82, np.pi / 4, 2 * np.pi))
    field = 2 * np.arctan(RENDER_SIZE.height / 2 / _FOCAL_LENGTH_PX)
    viewpoint = Viewpoint(np.zeros(3), distance_m, tilt, azimuth, vertical_field=field)
    with closing(Renderer(scene)) as renderer:
        renderer.relight(rng)
        renderer.expose(viewpoint)
        rgb = linear_light(renderer.render(viewpoint).rgb)
    condition = replace(condition, speed_px=_BARE_SPEED_PX)
    source = _CentreCrop(slide(cv2.GaussianBlur(rgb, (0, 0), 0.5), condition, rng))
    return CaseData(condition.film(source, rng), iter(()))
