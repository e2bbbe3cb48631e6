"""A robot cell: graspable objects on a table, and a gripper whose camera scans them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.grasping.lens import Lens
from evseg_ros.sensor.calibration import Calibration
from evseg_ros.sensor.data import DAVIS346, EventBatch
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.rig import Item
from evseg_ros.settings import GraspSettings
from evseg_ros.simulation import scene as scenes
from evseg_ros.simulation.assets import Assets
from evseg_ros.simulation.davis import DavisSettings, Footage
from evseg_ros.simulation.filming import film
from evseg_ros.simulation.flights import Flight
from evseg_ros.simulation.gripper import add_gripper
from evseg_ros.simulation.layout import Pose, resting_pose, yaw
from evseg_ros.simulation.renderer import RENDER_SIZE, Renderer, Viewpoint
from evseg_ros.simulation.shapes import Shape
from evseg_ros.simulation.themes import MIXED
from evseg_ros.windows.window import WINDOW_US

# It moves the picture's edge by 25 mm at 0.62 m.
CALIBRATION = Calibration(DAVIS346, (307, 0, 169, 0, 307, 134, 0, 0, 1), (-0.21, 0.06, 0, 0, 0))
SCAN_WINDOWS = 40

_MOVING_US = 34 * WINDOW_US
_RAMP_SHARE = 0.15
_RENDERED_HALF_HEIGHT = 0.51
_THEME = replace(MIXED, twin_shares=(0,), mesh_shares=(0.5,), bin_chance=0)
_HEIGHTS_M, _WIDTHS_M, _LONGEST_M = (0.02, 0.12), (0.015, 0.07), 0.16
_GAP_M = 0.005
# Half of what the camera sees of the table from the middle of its scan, less an object's size.
_VIEWED_M = np.array([0.28, 0.19])
_CAMERA_ON_TOOL = np.array([[0, -1, 0, 0.06], [1, 0, 0, 0], [0, 0, 1, -0.12], [0, 0, 0, 1]])


@dataclass(frozen=True)
class Scan:
    """A straight, level move over the origin, which starts and ends at rest."""

    heading: float
    tilt: float
    roll: float
    length_m: float = 0.15
    height_m: float = 0.6

    @classmethod
    def draw(cls, rng: Generator) -> "Scan":
        return cls(rng.uniform(0, 2 * np.pi), rng.uniform(-0.15, 0.15), rng.normal(0, 0.1))

    def viewpoint(self, t_us: float) -> Viewpoint:
        times = np.clip(t_us / _MOVING_US, 0, 1) - np.array([0, _RAMP_SHARE, 1 - _RAMP_SHARE])
        done = times.clip(0) ** 2 @ (1, -1, -1) / (2 * _RAMP_SHARE * (1 - _RAMP_SHARE))
        target_m = yaw(self.heading).apply((self.length_m * (done - 0.5), 0, 0))
        distance_m = self.height_m / np.cos(self.tilt)
        field = 2 * np.arctan(_RENDERED_HALF_HEIGHT)
        return Viewpoint(target_m, distance_m, self.tilt, 0, self.roll, field)

    def camera_pose(self, t_us: float) -> Array:
        return self.viewpoint(t_us).optical_pose

    def flight(self, renderer: Renderer) -> Flight:
        """It keeps its renders, so filming it twice is quick."""
        focal_px = RENDER_SIZE.height / 2 / _RENDERED_HALF_HEIGHT
        places = _lens().rays[..., :2] * focal_px + np.subtract(RENDER_SIZE, 1) / 2
        speed_px = _lens().focal_px * self.length_m / self.height_m * WINDOW_US / _MOVING_US
        lens = places.astype(np.float32)
        return Flight(renderer, self.viewpoint, speed_px, lens, kept=4 * SCAN_WINDOWS)

    def stream(self, footage: Footage, sensor: DavisSettings, rng: Generator) -> Iterator[Item]:
        """All that a robot would give: calibration, TF, events and frames."""
        yield CALIBRATION
        yield Transform.from_matrix("tool0", "event_camera", _CAMERA_ON_TOOL)
        tf_us = 0
        for item in film(footage, sensor, rng, end_us=SCAN_WINDOWS * WINDOW_US):
            while isinstance(item, EventBatch) and tf_us <= item.events["t_us"][-1] + WINDOW_US:
                tool = self.camera_pose(tf_us) @ np.linalg.inv(_CAMERA_ON_TOOL)
                yield Transform.from_matrix("base_link", "tool0", tool, 1000 * tf_us)
                tf_us += 20_000
            yield item


@cache
def _lens() -> Lens:
    return Lens(CALIBRATION)


class Cell(NamedTuple):
    scene: scenes.Scene
    scan: Scan
    renderer: Renderer
    flight: Flight


@contextmanager
def filmed_cell(rng: Generator, assets: Assets, count: int) -> Iterator[Cell]:
    scene, scan = cell_scene(rng, assets, count), Scan.draw(rng)
    with closing(Renderer(scene)) as renderer:
        renderer.relight(rng)
        renderer.expose(scan.viewpoint(0))
        yield Cell(scene, scan, renderer, scan.flight(renderer))


def cell_scene(rng: Generator, assets: Assets, count: int) -> scenes.Scene:
    """Each object stands 2 to 12 cm tall, and is 15 to 70 mm wide where it is narrowest."""
    while True:
        items = [_graspable(rng, assets) for _ in range(count)]
        poses = _scatter(rng, [each.shape for each in items])
        gripper = partial(add_gripper, size=GraspSettings())
        scene = scenes.build_scene(rng, assets, _THEME, items, poses, 0.38, extend=gripper)
        placed = [corners(scene, number + 1).reshape(-1, 3) for number in range(count)]
        if all(map(_is_graspable, placed)) and np.abs(scene.data.qvel).max() < 0.05:
            return scene


def corners(scene: scenes.Scene, number: int) -> Array:
    """(F, 3, 3): that object's triangles, where they are now."""
    model, geom = scene.model, scene.model.body_geomadr[number]
    mesh = model.mesh(model.geom_dataid[geom])
    faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
    turn = scene.data.geom_xmat[geom].reshape(3, 3)
    return np.asarray(model.mesh_vert[mesh.vertadr + faces] @ turn.T + scene.data.geom_xpos[geom])


def _graspable(rng: Generator, assets: Assets) -> scenes.Item:
    """Shrunk to fit, and already turned onto a side that it can rest on."""
    while True:
        (item,) = scenes.choose_items(rng, assets, _THEME, 1)
        vertices = resting_pose(rng, item.shape, slenderness=3).apply(item.shape.vertices)
        *sides, height = np.ptp(vertices, axis=0)
        limits = _WIDTHS_M[1] / min(sides), _LONGEST_M / max(sides), _HEIGHTS_M[1] / height
        vertices *= min(1, rng.uniform(0.75, 0.98) * min(limits))
        if _is_graspable(vertices):
            return replace(item, shape=replace(item.shape, vertices=vertices).centred())


def _is_graspable(points: Array) -> bool:
    width_m = min(cv2.minAreaRect(points[:, :2].astype(np.float32) * 1000)[1]) / 1000
    is_tall = _HEIGHTS_M[0] <= np.ptp(points[:, 2]) <= _HEIGHTS_M[1]
    return bool(is_tall and _WIDTHS_M[0] <= width_m <= _WIDTHS_M[1])


def _scatter(rng: Generator, shapes: list[Shape]) -> list[Pose]:
    """In one group, anywhere in the picture. Neighbours may all but touch."""
    spread_m = 0.055 * np.sqrt(len(shapes) - 1)
    middle = rng.uniform(-1, 1, 2) * np.maximum(_VIEWED_M - spread_m, 0)
    poses: list[Pose] = []
    boxes: list[cv2.typing.RotatedRect] = []
    while len(poses) < len(shapes):
        extent = shapes[len(poses)].extent
        xy, angle = middle + rng.uniform(-spread_m, spread_m, 2), rng.uniform(0, 360)
        box = (1000 * xy).tolist(), (1000 * (extent[:2] + _GAP_M)).tolist(), angle
        if any(cv2.rotatedRectangleIntersection(box, other)[0] for other in boxes):
            spread_m += 1e-4
            continue
        boxes.append(box)
        poses.append((np.append(xy, extent[2] / 2 + 0.001), Rotation.from_euler("z", angle, True)))
    return poses
