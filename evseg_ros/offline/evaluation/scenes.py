"""Scores the pipeline on rendered scenes, as the Bimodal SegNet paper's Table I varies them."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.evaluation.metrics import Overlap, overlap
from evseg_ros.offline.evaluation.photos import END_US, Condition, slide, watch
from evseg_ros.offline.evaluation.tracking import Clip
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
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import DAVIS346, EventBatch
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US

# A bare table slides this fast, so that it stays within the rendered picture.
_BARE_SPEED_PX = 2
_FOCAL_LENGTH_PX = 307
_ARC_RADIUS_M = 0.2
_TURNING_SHARE = {"linear": 0.0, "partly rotating": 0.5, "rotating": 1.0}


@dataclass(frozen=True)
class SceneConditions:
    """The defaults are the paper's."""

    objects: int = 6
    is_dark: bool = False
    trajectory: Literal["linear", "partly rotating", "rotating"] = "rotating"
    speed_m_per_s: float = 0.15
    height_m: float = 0.62


TRIALS = {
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


def score_trial(trial: SceneConditions, assets: Assets, settings: Settings, seed: int) -> Overlap:
    """Scores the last window. Trials with the same seed and object count share their scene."""
    rng = np.random.default_rng([seed, trial.objects])
    scene = random_scene(rng, assets, MIXED, trial.objects)
    with closing(Renderer(scene)) as renderer:
        flight = _fly(trial, renderer, rng)
        items = film(flight, DARK if trial.is_dark else DavisSettings(), rng, end_us=END_US)
        *_, result = Pipeline(settings).run(items)
        return overlap(flight.instances(result.stamp_us), result.masks)


def orbit_clip(assets: Assets, windows: int, seed: int) -> Clip:
    """The paper's default trial, in the dark, and for much longer."""
    trial, rng = SceneConditions(), np.random.default_rng([seed, windows])
    scene = random_scene(rng, assets, MIXED, trial.objects)
    with closing(Renderer(scene)) as renderer:
        flight = _fly(trial, renderer, rng)
        items = []
        truths: list[Array] = []
        for item in film(flight, DARK, rng, end_us=windows * WINDOW_US):
            items.append(item)
            if isinstance(item, EventBatch):
                truths.append(flight.instances(WINDOW_US * (len(truths) + 1)))
    return Clip(items, truths)


def _fly(trial: SceneConditions, renderer: Renderer, rng: np.random.Generator) -> MovingCamera:
    renderer.relight(rng)
    path = partial(_viewpoint, trial, rng.uniform(0, 2 * np.pi))
    renderer.expose(path(END_US))
    speed_px = _FOCAL_LENGTH_PX * trial.speed_m_per_s / trial.height_m * WINDOW_US / 1e6
    return MovingCamera(renderer, path, speed_px)


def _viewpoint(trial: SceneConditions, azimuth: float, t_us: float) -> Viewpoint:
    """Part of the camera's travel is an arc about the objects, and the rest a straight slide."""
    travel_m = trial.speed_m_per_s * (t_us - END_US) / 1e6
    turning = _TURNING_SHARE[trial.trajectory]
    return Viewpoint(
        target_m=(1 - turning) * travel_m * np.array([np.cos(azimuth), np.sin(azimuth), 0]),
        distance_m=float(np.hypot(trial.height_m, _ARC_RADIUS_M)),
        tilt=float(np.arctan2(_ARC_RADIUS_M, trial.height_m)),
        azimuth=azimuth + turning * travel_m / _ARC_RADIUS_M,
    )


@dataclass(frozen=True)
class _Middle:
    """A sliding picture is mirrored at its edges, which makes shapes. This leaves them out."""

    footage: RadianceSource
    size = DAVIS346

    @property
    def speed_px_per_us(self) -> float:
        return self.footage.speed_px_per_us

    def light(self, t_us: float, *, colour: bool = False) -> Array:
        left, top = np.subtract(self.footage.size, self.size) // 2
        whole = self.footage.light(t_us, colour=colour)
        return whole[top : top + self.size.height, left : left + self.size.width]


def false_alarms(condition: Condition, assets: Assets, settings: Settings, seed: int) -> list[bool]:
    """Whether each window of a bare table or an empty bin shows an object."""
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
    footage = _Middle(slide(cv2.GaussianBlur(rgb, (0, 0), 0.5), condition, rng))
    return [bool(result.objects) for result in watch(footage, condition, settings, rng)]
