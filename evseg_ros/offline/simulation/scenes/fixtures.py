"""Builds the fixtures that stand around a cell's objects, such as a bin, posts or a belt.

Each of the `BUILDERS` takes the (N, 2) points on the table that the objects cover.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.cell_defaults import BIN_FLOOR_M
from evseg_ros.offline.simulation.scenes import shapes, textures
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.scenes.layout import Pose, yaw
from evseg_ros.offline.simulation.scenes.scene import Item

Fixture = tuple[Item, Pose]

_WALL_HEIGHT_M = 0.12
# A covering lies above any sheets of paper on the table.
_COVERING_TOP_M = BIN_FLOOR_M


def _covering(extent: Array | tuple[float, float], texture: Array, pose: Pose) -> Fixture:
    slab = shapes.box((*extent, 2 * _COVERING_TOP_M), atlas=False, cells=6)
    return Item(slab, texture), pose


def _bin(rng: Generator, assets: Assets, covered: Array) -> list[Fixture]:
    """Builds a bin around the objects. Half of all bins taper.

    Two walls stand 3 to 30 mm from an object, and the other two up to 10 cm.
    """
    turn, texture = yaw(rng.uniform(0, np.pi)), textures.fixture_texture(rng, assets)
    local = turn.apply(np.insert(covered, 2, 0, axis=1), inverse=True)[:, :2]
    low = local.min(axis=0) - rng.uniform(0.003, 0.03, 2)
    high = local.max(axis=0) + rng.uniform(0.003, 0.1, 2)
    middle, halves = turn.apply((*(low + high) / 2, 0)), (high - low) / 2
    return bin_parts(rng, texture, np.append(2 * halves, _WALL_HEIGHT_M), (middle, turn))


def bin_parts(rng: Generator, texture: Array, size: Array, pose: Pose) -> list[Fixture]:
    """Returns a floor and four walls.

    `size` has the inner length and width at the floor, and then the height.
    """
    (middle, turn), halves, height = pose, size[:2] / 2, size[2]
    thickness, lean = rng.uniform(0.004, 0.015), rng.choice([0, rng.uniform(0.03, 0.2)])
    flare = height * np.sin(lean)
    parts = [_covering(2 * halves + thickness, texture, pose)]
    for side in range(4):
        facing = turn * yaw(side * np.pi / 2)
        extent = thickness, 2 * (halves[1 - side % 2] + flare + thickness), height
        outwards = halves[side % 2] + (flare + thickness) / 2
        place = middle + facing.apply((outwards, 0, height * np.cos(lean) / 2))
        wall = Item(shapes.box(extent, atlas=False, cells=3), texture)
        parts.append((wall, (place, facing * Rotation.from_rotvec([0, lean, 0]))))
    return parts


def _posts(rng: Generator, assets: Assets, covered: Array) -> list[Fixture]:
    """Builds two posts and a short wall, each 3 to 30 mm from an object."""
    parts = []
    for index, angle in enumerate(rng.uniform(0, 2 * np.pi) + 2 * np.pi / 3 * np.arange(3)):
        height, radius = rng.uniform((0.06, 0.005), (0.25, 0.015))
        shape = shapes.cylinder(radius, height) if index else shapes.box((2 * radius, 0.15, height))
        outwards = np.array([np.cos(angle), np.sin(angle)])
        nearest = covered[np.argmax(covered @ outwards)]
        place = nearest + outwards * (radius + rng.uniform(0.003, 0.03))
        pose = np.append(place, height / 2), yaw(angle)
        parts.append((Item(shape.centred(), textures.fixture_texture(rng, assets)), pose))
    return parts


def _plain_table(rng: Generator, assets: Assets, covered: Array) -> list[Fixture]:
    return [_covering((1.4, 1.4), textures.plain(rng, 0.5), (np.zeros(3), yaw(0)))]


def _belt(rng: Generator, assets: Assets, covered: Array) -> list[Fixture]:
    """Builds a belt that either fills the view or leaves some of the table in sight."""
    extent = np.ptp(covered, axis=0) + 0.05 if rng.random() < 0.5 else (1.4, 1.4)
    middle = np.append((covered.min(axis=0) + covered.max(axis=0)) / 2, 0)
    return [_covering(extent, textures.surface_texture(rng, assets), (middle, yaw(0)))]


BUILDERS: dict[str, Callable[[Generator, Assets, Array], list[Fixture]]] = {
    "nothing": lambda *_: [],
    "bin": _bin,
    "posts": _posts,
    "plain table": _plain_table,
    "belt": _belt,
}
