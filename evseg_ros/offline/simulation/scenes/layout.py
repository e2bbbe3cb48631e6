"""Chooses where a scene's objects start, before physics settles them."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from evseg_ros.arrays import Array
from evseg_ros.offline.simulation.scenes.shapes import Shape
from evseg_ros.offline.simulation.scenes.themes import Theme

Pose = tuple[Array, Rotation]

_RESTING_POSES = Rotation.create_group("O")


def yaw(angle: float) -> Rotation:
    return Rotation.from_rotvec([0, 0, angle])


def lay_out(rng: Generator, theme: Theme, shapes: list[Shape]) -> tuple[list[Pose], float]:
    """Returns each shape's pose, and the radius about the origin that the shapes cover."""
    if not shapes:
        return [], rng.uniform(0.1, 0.3)
    if theme.is_lined_up:
        poses = _lined_up(rng, shapes)
    elif rng.random() < theme.rows_chance:
        poses = _in_rows(rng, shapes)
    else:
        poses = _piled(rng, theme, shapes)
    points = np.vstack(
        [turn.apply(shape.vertices) + at for shape, (at, turn) in zip(shapes, poses, strict=True)]
    )
    middle = (points.min(axis=0) + points.max(axis=0)) / 2 * (1, 1, 0)
    radius_m = float(np.linalg.norm(np.ptp(points[:, :2], axis=0))) / 2
    return [(at - middle, turn) for at, turn in poses], max(radius_m, 0.07)


def _in_rows(rng: Generator, shapes: list[Shape]) -> list[Pose]:
    """Lays the shapes in rows, as in a kitting tray.

    A network easily takes such regular objects for a pattern on the table.
    """
    pitch_m = np.max([shape.extent[:2] for shape in shapes], axis=0) + rng.uniform(0.002, 0.05, 2)
    columns = np.ceil(np.sqrt(len(shapes) * pitch_m[1] / pitch_m[0]))
    poses = []
    for index, shape in enumerate(shapes):
        xy = pitch_m * (index % columns, index // columns) + rng.normal(0, 0.001, 2)
        poses.append((np.append(xy, shape.extent[2] / 2 + 0.001), yaw(rng.normal(0, 0.05))))
    return poses


def _lined_up(rng: Generator, shapes: list[Shape]) -> list[Pose]:
    """Lines the shapes up along y, many of them standing.

    Each then hides part of the next from the camera, or cuts it in two.
    """
    poses: list[Pose] = []
    back_m, below = 0.0, np.zeros(3)
    disorder = rng.choice([0.05, 0.05, 0.4])
    for shape in shapes:
        choices = [resting_pose(rng, shape, slenderness=7) for _ in range(rng.integers(1, 3))]
        turn = max(choices, key=lambda choice: abs(choice.apply(shape.extent)[2]))
        width, depth, _ = np.abs(turn.apply(shape.extent))
        turns_broadside = depth > width and rng.random() < 0.45
        turn = yaw(rng.normal(turns_broadside * np.pi / 2, disorder)) * turn
        extent = np.ptp(turn.apply(shape.vertices), axis=0)
        is_on_top = below[2] < min(below[:2]) and rng.random() < 0.45
        if is_on_top:
            position = poses[-1][0] + (*rng.normal(0, 0.012, 2), (below[2] + extent[2]) / 2)
        else:
            front_m = back_m + rng.uniform(0.002, rng.choice([0.01, 0.09]))
            position = np.array([rng.normal(0, 0.022), front_m + extent[1] / 2, extent[2] / 2])
        back_m, below = max(back_m, position[1] + extent[1] / 2), extent
        poses.append((np.add(position, (0, 0, 0.001)), turn))
    return poses


def _piled(rng: Generator, theme: Theme, shapes: list[Shape]) -> list[Pose]:
    """Scatters, packs, stacks and drops the shapes."""
    footprint = sum(np.prod(np.sort(shape.extent)[1:]) for shape in shapes)
    spread_m = float(np.sqrt(footprint) * rng.uniform(*theme.spread))
    beside_share, stack_share = rng.choice(theme.beside_shares), rng.choice(theme.stack_shares)
    is_tumbled, is_tidy = rng.random() < theme.tumbled_chance, rng.random() < theme.tidy_chance
    # These are the corners of the bounding boxes of the shapes that are placed so far.
    lows, highs = np.zeros((0, 3)), np.zeros((0, 3))
    poses: list[Pose] = []
    for shape in shapes:
        turn = Rotation.from_quat(rng.normal(size=4)) if is_tumbled else resting_pose(rng, shape)
        turn = yaw(rng.normal(0, 0.08) if is_tidy else rng.uniform(0, 2 * np.pi)) * turn
        corners = turn.apply(shape.vertices)
        low, high = corners.min(axis=0), corners.max(axis=0)
        for _ in range(6):
            xy, is_stacked = rng.uniform(-spread_m, spread_m, 2), False
            if poses:
                other, axis = rng.integers(len(poses)), rng.integers(2)
                near = (lows[other, :2] + highs[other, :2]) / 2 + rng.normal(0, 0.015, 2)
                if rng.random() < stack_share:
                    xy, is_stacked = near, True
                elif rng.random() < beside_share:
                    xy, gap = near, rng.choice([0.001, 0.001, 0.03])
                    sides = (highs[other] - low + gap)[axis], (lows[other] - high - gap)[axis]
                    xy[axis] = rng.choice(sides)
            under = ((lows[:, :2] < xy + high[:2]) & (highs[:, :2] > xy + low[:2])).all(axis=1)
            if is_stacked or is_tumbled or not under.any():
                break
        position = np.append(xy, highs[under, 2].max(initial=0) - low[2] + 0.001)
        lows, highs = np.vstack([lows, position + low]), np.vstack([highs, position + high])
        poses.append((position, turn))
    return poses


def resting_pose(rng: Generator, shape: Shape, slenderness: float = 5) -> Rotation:
    """Returns a turn that leaves the shape as modelled, or on a side wide enough to stand on."""
    for attempt in range(8):
        is_as_modelled = attempt == 0 and rng.random() < 0.4
        turn = Rotation.identity() if is_as_modelled else _RESTING_POSES[int(rng.integers(24))]
        width, depth, height = np.abs(turn.apply(shape.extent))
        if height < slenderness * min(width, depth):
            break
    return turn
