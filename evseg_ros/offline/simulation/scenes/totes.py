"""Builds moulded totes, whose ribs, panels and labels a network must not take for objects."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.scenes import shapes, textures
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.scenes.layout import Pose, yaw
from evseg_ros.offline.simulation.scenes.shapes import Shape

# Objects rest on the table under the floor, so its relief must be too low to hide them.
_RELIEF_M = 0.003


class TotePart(NamedTuple):
    """One piece of a tote. Objects collide only with solid pieces."""

    shape: Shape
    texture: Array
    pose: Pose
    opacity: float
    is_solid: bool = False


def random_tote(rng: Generator, assets: Assets, halves_m: Array) -> list[TotePart]:
    """Returns a tote whose floor is centred on the origin, and extends `halves_m` along x and y."""
    height, thickness, lean = rng.uniform((0.04, 0.003, 0), (0.22, 0.012, 0.3))
    opacity = rng.uniform(0.25, 0.7) if rng.random() < 0.25 else 1.0
    plastic = textures.plain(rng, 1 if opacity == 1 else 0.2)
    if rng.random() < 0.2:
        plastic = textures.surface_texture(rng, assets)
    wall_texture = textures.printed(rng, assets, plastic) if rng.random() < 0.35 else plastic
    floor_texture = textures.printed(rng, assets, plastic) if rng.random() < 0.25 else plastic
    origin = np.zeros(3), yaw(0)
    floor = shapes.box((*2 * halves_m, 0.002), atlas=False, cells=6)
    parts = [TotePart(floor, floor_texture, origin, opacity)]
    if rng.random() < 0.7:
        parts.append(TotePart(_relief(rng, halves_m), plastic, origin, opacity))
    rib_pitch, rib_width, rib_depth, rim = rng.uniform(
        (0.015, 0.003, 0.002, 0.004), (0.12, 0.02, 0.008, 0.03)
    )
    has_ribs, flare = rng.random() < 0.65, height * np.sin(lean)
    for side in range(4):
        length, facing = 2 * (halves_m[1 - side % 2] + flare), yaw(side * np.pi / 2)
        middle = halves_m[side % 2] + (flare + thickness) / 2, 0, height * np.cos(lean) / 2
        pose = facing.apply(middle), facing * Rotation.from_rotvec([0, lean, 0])
        wall = shapes.box((thickness, length, height), atlas=False, cells=3)
        parts.append(TotePart(wall, wall_texture, pose, opacity, is_solid=True))
        trim = [_bar((rim, length + 2 * rim, 0.008), (rim / 2, 0, height / 2))]
        rib = thickness + 2 * rib_depth, rib_width, height
        trim += [_bar(rib, (0, y, 0)) for y in _spaced(length / 2, rib_pitch) if has_ribs]
        parts.append(TotePart(shapes.union(trim), plastic, pose, opacity))
    return parts


def _spaced(half_m: float, pitch_m: float) -> Array:
    count = max(1, int(2 * half_m / pitch_m))
    return np.asarray((np.arange(count) - (count - 1) / 2) * pitch_m)


def _bar(extent: tuple[float, ...], place: tuple[float, ...]) -> Shape:
    bar = shapes.box(extent, atlas=False)
    return replace(bar, vertices=bar.vertices + place)


def _relief(rng: Generator, halves_m: Array) -> Shape:
    """Returns a floor's relief: ribs, a grid, studs, or raised panels inside beads."""
    half_x, half_y = halves_m * rng.uniform(0.7, 0.98)
    pitch, width = halves_m.max() * rng.uniform(0.12, 0.6), rng.uniform(0.003, 0.014)
    kind, tall = rng.random(), 2 * _RELIEF_M
    if kind < 0.4:
        bars = [_bar((width, 2 * half_y, tall), (x, 0, 0)) for x in _spaced(half_x, pitch)]
        if rng.random() < 0.5:
            bars += [_bar((2 * half_x, width, tall), (0, y, 0)) for y in _spaced(half_y, pitch)]
        return shapes.union(bars)
    if kind < 0.55:
        stud = shapes.cylinder(min(width, pitch / 3), tall, 8)
        places = [(x, y, 0) for x in _spaced(half_x, pitch) for y in _spaced(half_y, pitch)]
        return shapes.union([replace(stud, vertices=stud.vertices + place) for place in places])
    angles = np.linspace(0, 2 * np.pi, 41)
    circle = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    outline = np.sign(circle) * np.abs(circle) ** rng.choice([0.15, 0.3, 1])
    panels, mouldings = int(rng.choice([1, 1, 2, 3])), []
    for x in half_x * ((2 * np.arange(panels) + 1) / panels - 1):
        for share in (0.92, *rng.uniform(0.15, 0.8, rng.integers(0, 3))):
            bead = shapes.tube(outline * (share * half_x / panels, share * half_y, 0), width / 2)
            flat = bead.vertices * (1, 1, tall / width) + (x, 0, 0)
            mouldings.append(replace(bead, vertices=flat))
        if kind < 0.7:
            mouldings.append(_bar((1.4 * half_x / panels, 1.4 * half_y, tall), (x, 0, 0)))
    return shapes.union(mouldings)
