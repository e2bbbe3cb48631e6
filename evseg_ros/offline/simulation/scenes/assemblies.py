"""Makes objects of several parts and materials, such as tools, toys, cables and soft goods.

Each object is one mesh with one texture, so it has one label. It collides as its convex hull.
"""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.scenes import shapes, textures
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.scenes.shapes import Shape

_TILE_PX = 192, 128
_MATERIALS = 4
# The last of an assembly's materials is always a printed one.
_PRINTED = _MATERIALS - 1
_ALONG_X = Rotation.from_rotvec([0, np.pi / 2, 0])

# A part is a shape and the index of its material.
Part = tuple[Shape, int]


def random_assembly(rng: Generator, assets: Assets) -> tuple[Shape, Array]:
    """Returns a random assembly's shape and its RGB texture."""
    makers = list(_MAKERS)
    parts = makers[rng.choice(len(makers), p=list(_MAKERS.values()))](rng)
    tiles = [
        replace(shape, uv=(shape.uv.clip(0.01, 0.99) + np.array([0, material])) / (1, _MATERIALS))
        for shape, material in parts
    ]
    materials = [_material(rng, assets) for _ in range(_PRINTED)]
    materials.append(textures.package_texture(rng, assets))
    atlas = np.vstack([cv2.resize(material, _TILE_PX) for material in materials])
    return shapes.union(tiles).centred(), atlas


def banded(rng: Generator, assets: Assets, shape: Shape) -> tuple[Shape, Array]:
    """Gives a mesh two to four materials along its length, as a handle and a blade have."""
    _, across, along = np.argsort(shape.extent)
    uv = (shape.vertices - shape.vertices.min(axis=0)) / shape.extent.clip(1e-6)
    rows = rng.multinomial(176, rng.dirichlet([2] * rng.integers(2, 5))) + 4
    bands = [cv2.resize(_material(rng, assets), (64, int(count))) for count in rows]
    return replace(shape, uv=0.01 + 0.98 * uv[:, [across, along]]), np.vstack(bands)


def _material(rng: Generator, assets: Assets) -> Array:
    kind = rng.random()
    if kind < 0.2:
        return np.full((4, 4, 3), rng.integers(8, 50), np.uint8)
    return (textures.material_texture if kind < 0.85 else textures.package_texture)(rng, assets)


def _placed(shape: Shape, position: Array | tuple[float, ...], angle: float = 0.0) -> Shape:
    """Returns the shape, turned about the z axis and then moved."""
    turn = Rotation.from_rotvec([0, 0, angle])
    return replace(shape, vertices=turn.apply(shape.vertices) + position)


def _solid(rng: Generator, extent: Array | tuple[float, ...]) -> Shape:
    """Returns a cuboid, a rounded solid or a turned part, which lies along x and fills `extent`."""
    kind = rng.random()
    if kind < 0.2:
        return shapes.box(extent)
    if kind < 0.6:
        return shapes.rounded(extent, rng.uniform(0.2, 1, 2))
    stations = np.sort(np.append(rng.random(rng.integers(0, 5)), (0, 1)))
    radii = rng.uniform(rng.choice([0.5, 0.95]), 1, len(stations))
    turned = shapes.lathe([(0, 0), *zip(radii, stations, strict=True), (0, 1)], 14)
    lying = replace(turned, vertices=_ALONG_X.apply(turned.vertices))
    return lying.centred(np.asarray(extent) / lying.extent)


def _curve(knots: Array, points: int) -> Array:
    return np.asarray(CubicSpline(np.linspace(0, 1, len(knots)), knots)(np.linspace(0, 1, points)))


def _loop(radii: Array | tuple[float, ...], thickness: float) -> Shape:
    angles = np.linspace(0, 2 * np.pi, 17)
    path = np.column_stack([radii[0] * np.cos(angles), radii[1] * np.sin(angles), 0 * angles])
    return shapes.tube(path, thickness)


def _hand_tool(rng: Generator) -> list[Part]:
    """Makes a screwdriver, knife, hammer or brush: a grip, a shaft or a blade, and often a head."""
    grip = rng.uniform((0.06, 0.014, 0.012), (0.13, 0.036, 0.028))
    length = rng.uniform(0.03, 0.14)
    is_blade = rng.random() < 0.35
    section = (rng.uniform(0.012, 0.05), 0.003) if is_blade else (rng.uniform(0.005, 0.014),) * 2
    parts = [
        (_placed(_solid(rng, grip), (-grip[0] / 2, 0, 0)), 0),
        (_placed(_solid(rng, (length + 0.03, *section)), (length / 2 - 0.015, 0, 0)), 1),
    ]
    if rng.random() < 0.6:
        collar = _solid(rng, grip * (rng.uniform(0.15, 0.6), 1.15, 1.15))
        parts.append((_placed(collar, (-grip[0] * rng.uniform(0, 0.6), 0, 0)), 2))
    if rng.random() < 0.6:
        head = rng.uniform((0.03, 0.015, 0.006), (0.1, 0.06, 0.03))
        shape = _loop(head / 2, 0.004) if rng.random() < 0.2 else _solid(rng, head)
        angle = rng.choice([0, np.pi / 2])
        reach = length + 0.4 * head[int(angle > 0)]
        parts.append((_placed(shape, (reach, 0, 0), angle), int(rng.integers(1, 3))))
    return parts


def _hinged_tool(rng: Generator) -> list[Part]:
    """Makes pliers, scissors or a clamp from two crossed arms."""
    jaw, handle, opening, radius = rng.uniform((0.03, 0.06, 0.1, 0.004), (0.1, 0.13, 0.4, 0.009))
    has_loops, bow = rng.random() < 0.4, rng.uniform(0, 0.012)
    blade = _solid(rng, (jaw + 0.03, rng.uniform(0.01, 0.02), 0.007))
    parts = [(shapes.cylinder(rng.uniform(0.007, 0.014), 0.012, 10), 1)]
    for side in (-1, 1):
        end = handle * np.array([-np.cos(opening), side * np.sin(opening), 0])
        path = _curve(np.array([0.05 * end, end / 2 + (0, side * bow, 0), end]), 7)
        parts.append((shapes.tube(path, radius), 0))
        parts.append((_placed(blade, (jaw / 2 - 0.01, 0, 0), -side * opening / 3), 1))
        if has_loops:
            parts.append((_placed(_loop((0.022, 0.014), radius * 0.7), 1.2 * end), 0))
    return parts


def _power_tool(rng: Generator) -> list[Part]:
    """Makes a drill, a spray gun or a hair dryer: a body with a nose, and a grip at an angle."""
    body = rng.uniform((0.08, 0.035, 0.035), (0.17, 0.07, 0.06))
    grip = rng.uniform((0.07, 0.025, 0.022), (0.13, 0.042, 0.036))
    nose = np.array([rng.uniform(0.04, 0.08), *body[1:] * rng.uniform(0.3, 0.8)])
    angle, root = rng.uniform(1.4, 2), np.array([-body[0] * rng.uniform(0, 0.3), 0, 0])
    towards = grip[0] * np.array([np.cos(angle), np.sin(angle), 0])
    parts = [
        (_solid(rng, body), int(rng.choice([0, 0, _PRINTED]))),
        (_placed(_solid(rng, nose), (body[0] / 2 + 0.25 * nose[0], 0, 0)), 1),
        (_placed(_solid(rng, grip), root + towards / 2, angle), int(rng.integers(3))),
        (_placed(_solid(rng, (0.03, 0.02, 0.012)), np.add(root, (0.02, body[1] * 0.6, 0))), 2),
    ]
    if rng.random() < 0.6:
        foot = _solid(rng, rng.uniform((0.05, 0.025, 0.035), (0.1, 0.05, 0.065)))
        parts.append((_placed(foot, root + towards), int(rng.integers(3))))
    return parts


def _appliance(rng: Generator) -> list[Part]:
    """Makes a body with knobs, panels, handles or a lead, which are all sunk into it."""
    body = rng.uniform((0.05, 0.04, 0.018), (0.17, 0.11, 0.07))
    parts = [(shapes.rounded(body, rng.uniform(0.15, 0.9, 2)), int(rng.choice([0, 0, _PRINTED])))]
    for _ in range(rng.integers(1, 6)):
        extent, place = body * rng.uniform(0.12, 0.55, 3), body * rng.uniform(-0.25, 0.25, 3)
        axis = rng.choice(3, p=[0.25, 0.15, 0.6])
        place[axis] = (0.45 * body[axis] - extent[axis] * rng.uniform(0, 0.3)) * (
            1 if axis == 2 else rng.choice([-1, 1])
        )
        parts.append((_placed(_solid(rng, extent), place), int(rng.integers(1, _MATERIALS))))
    if rng.random() < 0.3:
        handle = _loop(body * rng.uniform(0.25, 0.45, 3), rng.uniform(0.003, 0.008))
        parts.append((_placed(handle, (0, body[1] / 2, 0)), 1))
    if rng.random() < 0.25:
        steps = np.vstack(
            [(0.4 * body[0], 0, 0), rng.normal((0.02, 0, 0), (0.02, 0.03, 0), (4, 3))]
        )
        parts.append((shapes.tube(_curve(steps.cumsum(axis=0), 24), 0.003), 2))
    return parts


def _toy(rng: Generator) -> list[Part]:
    """Makes a rounded body with a head and limbs."""
    body = rng.uniform((0.05, 0.035, 0.03), (0.12, 0.08, 0.06))
    parts = [(shapes.rounded(body, (1, 1)), int(rng.choice([0, 0, _PRINTED])))]
    for angle in rng.uniform(0, 2 * np.pi, rng.integers(2, 7)):
        limb = shapes.rounded(body * rng.uniform(0.3, 0.8, 3), rng.uniform(0.7, 1, 2))
        place = body / 2 * (np.cos(angle), np.sin(angle), rng.uniform(-0.3, 0.3))
        parts.append((_placed(limb, place, angle), int(rng.choice([0, 0, 1, 2]))))
    return parts


def _cable(rng: Generator) -> list[Part]:
    """Makes a coiled or loose cable with a plug at each end."""
    knots = int(rng.integers(5, 22))
    angles = np.cumsum(rng.uniform(0.7, 1.3, knots))
    radii = rng.uniform(0.03, 0.07) * rng.normal(1, rng.uniform(0.05, 0.25), knots)
    points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), 0.0006 * angles])
    path = _curve(points * (rng.uniform(1, 1.6), rng.uniform(0.4, 1), 1), 5 * knots)
    parts = [(shapes.tube(path, rng.uniform(0.002, 0.006)), 0)]
    for end, before in ((path[0], path[1]), (path[-1], path[-2])):
        plug = _solid(rng, rng.uniform((0.02, 0.012, 0.008), (0.045, 0.025, 0.016)))
        angle = float(np.arctan2(*(end - before)[1::-1]))
        parts.append((_placed(plug, end, angle), int(rng.integers(2))))
    return parts


def _soft_goods(rng: Generator) -> list[Part]:
    """Makes a printed pouch or a crumpled cloth."""
    is_cloth = rng.random() < 0.4
    extent = rng.uniform((0.07, 0.05, 0.015), (0.22, 0.15, 0.05))
    steps = np.linspace(-1, 1, 15)
    x, y = np.meshgrid(steps, steps)
    puff = np.sqrt((1 - x**2) * (1 - y**4))
    drift = rng.uniform(0.05, 0.2) if is_cloth else 0.03
    x, y = (axis + drift * textures.smooth_noise(rng, (4, 4), x.shape) for axis in (x, y))
    uv = np.dstack(np.meshgrid(steps + 1, steps + 1)) / (2 if is_cloth else (6, 4))
    sides = []
    for side in (1, -1):
        folds = np.exp(rng.uniform(0.1, 0.45) * textures.smooth_noise(rng, (8, 6), x.shape))
        points = np.dstack([x, y, side * puff * folds]) * extent / 2
        sides.append(shapes.sheet(points[::side], uv))
    return [(shapes.union(sides), 0 if is_cloth else _PRINTED)]


def _blister_pack(rng: Generator) -> list[Part]:
    """Makes goods on a printed card."""
    card = rng.uniform((0.09, 0.05, 0.003), (0.22, 0.12, 0.005))
    goods = np.append(card[:2] * rng.uniform(0.4, 0.8, 2), rng.uniform(0.01, 0.03))
    count = int(rng.choice([1, 1, 2, 4]))
    shape = _solid(rng, goods / (1, count, 1))
    offsets = goods[1] * ((np.arange(count) + 0.5) / count - 0.5)
    return [
        (shapes.box(card), _PRINTED),
        *((_placed(shape, (0.08 * card[0], y, 0.45 * goods[2])), 0) for y in offsets),
    ]


def _container(rng: Generator) -> list[Part]:
    """Makes a bottle or a jar with a label and a cap, or a cup with a spoon in it."""
    radius, height = rng.uniform((0.018, 0.04), (0.05, 0.17))
    if rng.random() < 0.3:
        inner = radius - 0.003
        wall = [(0.8 * radius, 0), (radius, height), (inner, height), (0.8 * inner, 0.004)]
        spoon = np.linspace((-0.5 * inner, 0, 0.006), (1.2 * inner, 0, 1.45 * height), 3)
        return [
            (shapes.lathe([(0, 0), *wall, (0, 0.004)]), int(rng.choice([0, _PRINTED]))),
            (shapes.tube(spoon, 0.004), 1),
        ]
    neck, cap = radius * rng.uniform(0.3, 1), rng.uniform(0.01, 0.04)
    profile = [(0, 0), (radius, 0), (radius, 0.8 * height), (neck, height), (0, height)]
    label = shapes.cylinder(1.02 * radius, height * rng.uniform(0.3, 0.7))
    return [
        (shapes.lathe(profile), 0),
        (_placed(label, (0, 0, 0.4 * height)), _PRINTED),
        (_placed(shapes.cylinder(1.08 * neck, cap), (0, 0, height + 0.4 * cap)), 1),
    ]


# This maps each maker to the chance that it is drawn.
_MAKERS = {
    _hand_tool: 0.18,
    _hinged_tool: 0.08,
    _power_tool: 0.1,
    _appliance: 0.15,
    _toy: 0.07,
    _cable: 0.06,
    _soft_goods: 0.14,
    _blister_pack: 0.08,
    _container: 0.14,
}
