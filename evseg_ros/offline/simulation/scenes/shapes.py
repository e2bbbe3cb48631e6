"""Makes procedural meshes, in metres. Texture coordinates address a 3x2 atlas of faces."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evseg_ros.arrays import Array

_CREASE_COSINE = 0.85


@dataclass(frozen=True)
class Shape:
    """A mesh of (V, 3) vertices, (F, 3) faces and (V, 2) texture coordinates."""

    vertices: Array
    faces: Array
    uv: Array

    @property
    def extent(self) -> Array:
        return np.asarray(np.ptp(self.vertices, axis=0))

    def centred(self, scale: float | Array = 1.0) -> "Shape":
        middle = (self.vertices.min(axis=0) + self.vertices.max(axis=0)) / 2
        return replace(self, vertices=(self.vertices - middle) * scale)

    def corner_normals(self) -> Array:
        """Returns (3F, 3) normals, which are smooth over curves and sharp at creases."""
        a, b, c = self.vertices[self.faces].transpose(1, 0, 2)
        of_faces = _unit(np.cross(b - a, c - a))[:, None]
        # Texture seams split a point into several vertices, which must share one normal.
        points, point_of_vertex = np.unique(self.vertices.round(6), axis=0, return_inverse=True)
        corners = point_of_vertex.ravel()[self.faces]
        of_points = np.zeros_like(points)
        np.add.at(of_points, corners, of_faces)
        smooth = _unit(of_points)[corners]
        is_curved = (smooth * of_faces).sum(axis=2, keepdims=True) > _CREASE_COSINE
        return np.where(is_curved, smooth, of_faces).reshape(-1, 3)


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def sheet(points: Array, uv: Array) -> Shape:
    """Triangulates (rows, columns, 3) points."""
    index = np.arange(points.shape[0] * points.shape[1]).reshape(points.shape[:2])
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    return Shape(points.reshape(-1, 3), faces, uv.reshape(-1, 2))


def union(shapes: list[Shape]) -> Shape:
    starts = np.cumsum([0] + [len(shape.vertices) for shape in shapes[:-1]])
    return Shape(
        np.concatenate([shape.vertices for shape in shapes]),
        np.concatenate([shape.faces + start for shape, start in zip(shapes, starts, strict=True)]),
        np.concatenate([shape.uv for shape in shapes]),
    )


def box(extent: Array | tuple[float, ...], *, atlas: bool = True, cells: int = 1) -> Shape:
    """Returns a cuboid. Without `atlas`, each face shows the whole texture.

    Each face has `cells` cells a side, because OpenGL computes the light only at vertices.
    """
    steps = np.linspace(0, 1, cells + 1)
    uv = np.stack(np.meshgrid(steps, steps), axis=-1)
    sides = []
    for axis in range(3):
        for row, sign in enumerate((1, -1)):
            points = np.full((*uv.shape[:2], 3), sign / 2)
            points[..., (axis + 1) % 3] = (uv[..., 0] - 0.5) * sign
            points[..., (axis + 2) % 3] = uv[..., 1] - 0.5
            side_uv = (uv * 0.98 + 0.01 + (axis, row)) / (3, 2) if atlas else uv
            sides.append(sheet(points * np.asarray(extent), side_uv))
    return union(sides)


def lathe(profile: list[tuple[float, float]] | Array, segments: int = 24) -> Shape:
    """Spins (radius, z) points, listed from the bottom outwards, about the z axis."""
    turn = np.linspace(0, 1, segments + 1)
    circle = np.stack([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)], axis=-1)
    points = np.asarray(profile, float)
    widest, height = points[:, 0].max(), np.ptp(points[:, 1])
    bands = []
    for band in np.stack([points[:-1], points[1:]], axis=1):
        xy = band[:, 0, None, None] * circle
        z = np.broadcast_to(band[:, 1, None], xy.shape[:2])
        if band[1, 1] - band[0, 1] > 0.3 * abs(band[1, 0] - band[0, 0]):
            along = (z - points[:, 1].min()) / height
            uv = np.stack([np.broadcast_to(turn, z.shape), along * 0.49], axis=-1)
        else:
            # Lids, bases and insides take one face of the atlas.
            uv = (xy / widest * 0.49 + (0.5, 1.5)) / (3, 2)
        bands.append(sheet(np.dstack([xy, z]), uv))
    return union(bands)


def _arc(radius: float, start: float, stop: float, points: int) -> Array:
    angles = np.linspace(start, stop, points)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def cylinder(radius: float, height: float, segments: int = 24) -> Shape:
    return lathe([(0, 0), (radius, 0), (radius, height), (0, height)], segments).centred()


def rounded(extent: Array | tuple[float, ...], roundness: Array | tuple[float, float]) -> Shape:
    """Returns a superellipsoid. A roundness of 1 gives an ellipsoid, and one near 0 a cuboid."""

    def squared(points: Array, power: float) -> Array:
        return np.asarray(np.sign(points) * np.abs(points.round(9)) ** power)

    profile = squared(_arc(1, -np.pi / 2, np.pi / 2, 9), roundness[0])
    ball = lathe(profile, 16)
    radii = np.linalg.norm(ball.vertices[:, :2], axis=1, keepdims=True)
    xy = radii * squared(_unit(ball.vertices[:, :2]), roundness[1])
    vertices = np.column_stack([xy, ball.vertices[:, 2]]) * np.asarray(extent) / 2
    return replace(ball, vertices=vertices)


def tube(path: Array, radius: float) -> Shape:
    """Returns a tube along (N, 3) points, which must nowhere run straight up."""
    ahead = _unit(np.gradient(path, axis=0))
    aside = _unit(np.cross((0, 0, 1), ahead))
    ring = _arc(radius, 0, 2 * np.pi, 7)
    points = path[:, None] + ring @ np.stack([aside, np.cross(ahead, aside)], axis=1)
    uv = np.dstack(np.meshgrid(np.linspace(0, 1, len(ring)), np.linspace(0, 1, len(path))))
    return sheet(points, uv)


def _carton(rng: Generator) -> Shape:
    return box(rng.uniform((0.05, 0.04, 0.015), (0.26, 0.18, 0.09)))


def _block(rng: Generator) -> Shape:
    return box(rng.uniform((0.03, 0.015, 0.012), (0.11, 0.05, 0.04)))


def _can(rng: Generator) -> Shape:
    radius, height = rng.uniform(0.02, 0.07), rng.uniform(0.025, 0.2)
    rim, lid = radius * 0.93, height - rng.uniform(0, 0.006)
    side = [(radius, z) for z in np.linspace(0, height, 4)]
    return lathe([(0, 0), *side, (rim, height), (rim, lid), (0, lid)], 32)


def _rod(rng: Generator) -> Shape:
    return cylinder(rng.uniform(0.005, 0.016), rng.uniform(0.06, 0.2), int(rng.choice([6, 16])))


def _bottle(rng: Generator) -> Shape:
    radius, height = rng.uniform(0.018, 0.045), rng.uniform(0.07, 0.24)
    neck, shoulder = radius * rng.uniform(0.3, 0.7), height * rng.uniform(0.5, 0.75)
    profile = [(0, 0), (radius, 0), (radius, shoulder), (neck, height * 0.87), (neck, height)]
    return lathe([*profile, (0, height)]).centred(np.array([1, rng.choice([1, 0.6]), 1]))


def _vessel(rng: Generator) -> Shape:
    """Makes a cup, a mug or a bowl."""
    is_bowl = rng.random() < 0.35
    top = rng.uniform(0.05, 0.11) if is_bowl else rng.uniform(0.03, 0.05)
    height = rng.uniform(0.03, 0.09) if is_bowl else rng.uniform(0.06, 0.13)
    base = top * (rng.uniform(0.4, 0.85) if is_bowl else rng.uniform(0.7, 1))
    waist, wall = base + (top - base) * rng.uniform(0.5, 0.8), rng.uniform(0.002, 0.005)
    outside = [(base, 0.0), (waist, height / 2), (top, height)]
    inside = [(radius - wall, max(z, wall)) for radius, z in reversed(outside)]
    body = lathe([(0, 0), *outside, *inside, (0, wall)])
    if is_bowl or rng.random() < 0.5:
        return body
    loop = _torus(height * 0.27, 0.005)
    upright = loop.vertices[:, [0, 2, 1]] * (1, -1, 1) + (waist + height * 0.2, 0, height / 2)
    return union([body, replace(loop, vertices=upright)])


def _ball(rng: Generator) -> Shape:
    sphere = lathe(_arc(rng.uniform(0.015, 0.05), -np.pi / 2, np.pi / 2, 13))
    return sphere if rng.random() < 0.65 else sphere.centred(rng.uniform(0.6, 1.4, 3))


def _torus(radius: float, thickness: float) -> Shape:
    return lathe(_arc(thickness, -np.pi, np.pi, 9) + np.array([radius, 0]), 18)


def _ring(rng: Generator) -> Shape:
    outer, height = rng.uniform(0.02, 0.06), rng.uniform(0.008, 0.05)
    inner = outer * rng.uniform(0.45, 0.8)
    if rng.random() < 0.4:
        return _torus(outer, (outer - inner) / 2)
    profile = [(inner, 0), (outer, 0), (outer, height), (inner, height), (inner, 0)]
    return lathe(profile, int(rng.choice([6, 24, 24])))


def _bracket(rng: Generator) -> Shape:
    """Makes a bracket in the shape of an L or a T."""
    long, short, width, depth = rng.uniform((0.07, 0.04, 0.012, 0.01), (0.18, 0.1, 0.035, 0.03))
    arm = box((width, short, depth))
    shift = ((long - width) / 2, rng.choice([0, (short - width) / 2]), 0)
    return union([box((long, width, depth)), replace(arm, vertices=arm.vertices + shift)])


_MAKERS = (_carton, _block, _can, _rod, _bottle, _vessel, _ball, _ring, _bracket)
# Each of these tuples has the chances of the `_MAKERS`, in their order.
ANYTHING = (0.27, 0.12, 0.13, 0.04, 0.07, 0.15, 0.14, 0.04, 0.04)
PACKAGES = (0.7, 0.0, 0.16, 0.0, 0.04, 0.1, 0.0, 0.0, 0.0)
SMALL_PARTS = (0.0, 0.68, 0.0, 0.12, 0.0, 0.0, 0.08, 0.06, 0.06)
BULK_PARTS = (0.12, 0.42, 0.1, 0.08, 0.06, 0.03, 0.05, 0.07, 0.07)


def random_shape(rng: Generator, shares: tuple[float, ...] = ANYTHING) -> Shape:
    return _MAKERS[rng.choice(len(_MAKERS), p=shares)](rng).centred()
