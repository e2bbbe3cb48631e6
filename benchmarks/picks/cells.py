"""Builds robot cells: objects to pick, fixtures around them, and a camera that scans them."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import cv2
import mujoco
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.radiance.moving_camera import MovingCamera
from evseg_ros.offline.simulation.robot.gripper import add_gripper
from evseg_ros.offline.simulation.robot.parts import (
    CELL_THEME,
    corners,
    graspable_item,
    is_graspable,
)
from evseg_ros.offline.simulation.scenes import fixtures, shapes, textures
from evseg_ros.offline.simulation.scenes import scene as scenes
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.scenes.layout import Pose, yaw
from evseg_ros.offline.simulation.scenes.renderer import Renderer
from evseg_ros.settings import GraspSettings
from picks.scans import ARC, Scan

_GAP_M = 0.005
# This is half of the table area that the camera sees in mid-scan, less an object's size.
_VIEWED_M = np.array([0.28, 0.19])
_BELT_SPEEDS_M_S = (0.01, 0.05)


@dataclass(frozen=True)
class CellSetup:
    """The description of a kind of cell.

    `parts` are `graspable` (2 to 12 cm tall, and 15 to 70 mm wide where narrowest), a `pile` of
    those, `flat` prints and parts under 5 mm thick, or a heap of 19 mm `markers`. `around` names
    the fixtures. `bend` and `scan_length_m` shape the camera's `Scan`.
    """

    count: int
    parts: Literal["graspable", "pile", "flat", "markers"] = "graspable"
    around: Literal["nothing", "bin", "posts", "plain table", "belt"] = "nothing"
    bend: float = ARC
    scan_length_m: float = 0.15


class Cell(NamedTuple):
    """A built cell. `source` is the radiance source that the scanning camera sees."""

    scene: scenes.Scene
    scan: Scan
    renderer: Renderer
    source: MovingCamera


@contextmanager
def filmed_cell(rng: Generator, assets: Assets, setup: CellSetup) -> Iterator[Cell]:
    scene = cell_scene(rng, assets, setup)
    scan = Scan.draw(rng, setup.bend, setup.scan_length_m)
    advance = _run_belt(rng, scene, scan) if setup.around == "belt" else None
    with closing(Renderer(scene)) as renderer:
        renderer.relight(rng)
        renderer.expose(scan.viewpoint(0))
        yield Cell(scene, scan, renderer, scan.source(renderer, advance))


def cell_scene(rng: Generator, assets: Assets, setup: CellSetup) -> scenes.Scene:
    """Returns a scene whose objects have come to rest.

    Bodies 1 to `setup.count` are the objects. The fixtures and the gripper follow them.
    """
    while True:
        items = [_PARTS[setup.parts](rng, assets) for _ in range(setup.count)]
        is_heaped = setup.parts in ("pile", "markers")
        half_area_m = _VIEWED_M * (0.5 if setup.around == "bin" else 1)
        poses = (_heap if is_heaped else _scatter)(rng, [item.shape for item in items], half_area_m)
        covered = np.vstack(
            [turn.apply(i.shape.vertices) + at for i, (at, turn) in zip(items, poses, strict=True)]
        )
        fixed = fixtures.BUILDERS[setup.around](rng, assets, covered[:, :2])

        def extend(spec: mujoco.MjSpec) -> None:
            for joint in spec.joints[setup.count :]:
                spec.delete(joint)
            add_gripper(spec, GraspSettings())

        items, poses = items + [item for item, _ in fixed], poses + [pose for _, pose in fixed]
        scene = scenes.build_scene(rng, assets, CELL_THEME, items, poses, 0.38, extend=extend)
        scene.object_of_geom[scene.object_of_geom > setup.count] = 0
        placed = [corners(scene, number + 1).reshape(-1, 3) for number in range(setup.count)]
        is_as_asked = setup.parts != "graspable" or all(map(is_graspable, placed))
        if is_as_asked and np.abs(scene.data.qvel).max() < (0.2 if is_heaped else 0.05):
            return scene


def _run_belt(rng: Generator, scene: scenes.Scene, scan: Scan) -> Callable[[float], None]:
    """Returns a function that moves the belt and its objects, along or across the scan."""
    direction = yaw(scan.heading + np.pi / 2 * int(rng.integers(4))).apply((1, 0, 0))
    velocity = direction * rng.uniform(*_BELT_SPEEDS_M_S)
    count = int(scene.object_of_geom.max())
    places = scene.data.qpos[: 7 * count].reshape(count, 7)[:, :3]
    belt = scene.model.body_pos[count + 1]
    start, belt_start = places.copy(), belt.copy()

    def advance(t_us: float) -> None:
        places[:], belt[:] = start + velocity * t_us / 1e6, belt_start + velocity * t_us / 1e6

    return advance


def _flat(rng: Generator, assets: Assets) -> scenes.Item:
    thickness_m = rng.choice([0.0006, rng.uniform(0.001, 0.005)])
    extent = rng.uniform(0.02, 0.065), rng.uniform(0.04, 0.12), thickness_m
    return scenes.Item(shapes.box(extent), textures.object_texture(rng, assets))


def _marker(rng: Generator, assets: Assets) -> scenes.Item:
    upright = shapes.cylinder(0.0095, 0.13)
    lying = replace(upright, vertices=Rotation.from_euler("x", 90, True).apply(upright.vertices))
    return scenes.Item(lying.centred(), textures.object_texture(rng, assets))


_PARTS = {"graspable": graspable_item, "pile": graspable_item, "flat": _flat, "markers": _marker}


def _scatter(rng: Generator, parts: list[shapes.Shape], half_area_m: Array) -> list[Pose]:
    """Lays the parts in one group, within `half_area_m` of the origin. They may nearly touch."""
    spread_m = 0.055 * np.sqrt(len(parts) - 1)
    middle = rng.uniform(-1, 1, 2) * np.maximum(half_area_m - spread_m, 0)
    poses: list[Pose] = []
    boxes: list[cv2.typing.RotatedRect] = []
    while len(poses) < len(parts):
        extent = parts[len(poses)].extent
        xy, angle = middle + rng.uniform(-spread_m, spread_m, 2), rng.uniform(0, 360)
        box = (1000 * xy).tolist(), (1000 * (extent[:2] + _GAP_M)).tolist(), angle
        if any(cv2.rotatedRectangleIntersection(box, other)[0] for other in boxes):
            spread_m += 1e-4
            continue
        boxes.append(box)
        poses.append((np.append(xy, extent[2] / 2 + 0.001), Rotation.from_euler("z", angle, True)))
    return poses


def _heap(rng: Generator, parts: list[shapes.Shape], half_area_m: Array) -> list[Pose]:
    """Places the parts one above another, so that they fall into a heap."""
    middle, tops_m = (
        rng.uniform(-0.4, 0.4, 2) * half_area_m,
        np.cumsum([p.extent[2] for p in parts]),
    )
    return [
        (
            np.append(middle + rng.uniform(-0.065, 0.065, 2), top_m - part.extent[2] / 2 + 0.001),
            yaw(rng.uniform(0, 2 * np.pi)),
        )
        for part, top_m in zip(parts, tops_m, strict=True)
    ]
