"""Turns the tracker's flow into rigid motions: 3x3 matrices on x, y, 1, in cells of a mask."""

from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np

from evseg_ros.arrays import Array

_OBJECT_POINTS = 40
_SCENE_PITCH = 5
_OBJECT_WEIGHT = 10
_AGREEING_CELLS = 0.3
# Points that are spread less widely than this say little about turning and stretching.
_RIDGE = 5.0**2 * np.eye(2)


def scene_steps(flow: Array, objects: Array, last: Array) -> Array:
    """Returns the 3x3 matrix that fits most points' steps since the last window.

    `objects` weighs each of the flow's cells. A point that disagrees with the `last` such matrix,
    as on a gripper that sweeps in, counts for little.
    """
    points, steps = flow_points(flow)[::_SCENE_PITCH], -flow.reshape(-1, 2)[::_SCENE_PITCH]
    weights = 1 + _OBJECT_WEIGHT * objects[::_SCENE_PITCH]
    for _ in range(2):
        errors = steps - points @ last[:2, :2].T - last[:2, 2]
        agreement = (1 + (errors**2).sum(axis=1) / _AGREEING_CELLS**2) ** -2
        last = fit_steps(points, steps, (weights * agreement / agreement.mean())[None])[0][0]
    return last


def rigid_part(steps: Array, centres: Array) -> Array:
    """Returns (K, 3, 3): `steps` without zoom and shear, with the same step at each centre."""
    turn = (steps[1, 0] - steps[0, 1]) / 2
    rigid = np.zeros((len(centres), 3, 3))
    rigid[:, :2, :2] = (-(turn**2) / 2, -turn), (turn, -(turn**2) / 2)
    rigid[:, :2, 2] = centres @ (steps - rigid[0])[:2, :2].T + steps[:2, 2]
    return rigid


def flow_points(flow: Array) -> Array:
    """Returns (N, 2): the x and y of each of the flow's cells."""
    return _flow_points(*flow.shape[:2])


@cache
def _flow_points(rows: int, columns: int) -> Array:
    y, x = np.divmod(np.arange(rows * columns, dtype=np.float32), columns)
    return np.asarray(2 * np.column_stack([x, y]) + np.float32(0.5))


def fit_steps(points: Array, steps: Array, weights: Array) -> tuple[Array, Array]:
    """Returns the (K, 3, 3) affine fits of the steps for (K, N) weights, and the mean steps."""
    values = np.ones((5, len(points)), weights.dtype)
    values[:2], values[2:4] = points.T, steps.T
    products = (values[:, None] * values[[0, 1, 4]]).reshape(15, -1)
    sums = (weights @ products.T).reshape(-1, 5, 3).astype(np.float64)
    total = sums[:, 4:, 2:]
    means = sums[:, :4, 2:] / (total + 1e-6)
    spreads = sums[:, :4, :2] / (total + 1e-6) - means * means[:, :2].transpose(0, 2, 1)
    linear = spreads[:, 2:] @ inverses(spreads[:, :2] + _RIDGE)
    matrices = np.zeros((len(weights), 3, 3))
    matrices[:, :2, :2], matrices[:, :2, 2:] = linear, means[:, 2:] - linear @ means[:, :2]
    # An object with almost no points gets almost no step.
    sureness = total / (total + 0.05)
    return matrices * sureness, (means[:, 2:] * sureness)[..., 0]


def inverses(matrices: Array) -> Array:
    """Inverts (K, n, n) matrices. For matrices this small, numpy takes several times as long."""
    return np.array([cv2.invert(matrix)[1] for matrix in matrices])


def follow(mask: Array, flows: Iterable[Array]) -> Array:
    """Returns the motion of what a mask covers, through the flows of later windows."""
    points = start = _inner_points(mask)
    for flow in flows:
        # A flow is given where its steps end, so the first look-up only finds that place.
        points = points - _look_up(flow, points - _look_up(flow, points))
    return _fit(start, points)


def move(mask: Array, motion: Array) -> Array:
    return cv2.warpAffine(mask, motion[:2], mask.shape[::-1])


def shift(step: Array) -> Array:
    return np.array([[1, 0, step[0]], [0, 1, step[1]], [0, 0, 1]])


def _inner_points(mask: Array) -> Array:
    depth = cv2.distanceTransform((mask >= 0.5 * mask.max()).view(np.uint8), cv2.DIST_L1, 3)
    cells = np.flatnonzero(depth >= 0.5 * depth.max())
    y, x = np.divmod(cells[:: 1 + len(cells) // _OBJECT_POINTS], mask.shape[1])
    return np.column_stack([x, y]).astype(np.float32)


def _look_up(flow: Array, points: Array) -> Array:
    cells = (points[None] - np.float32(0.5)) / np.float32(2)
    steps: Array = cv2.remap(flow, cells, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(steps[0])


def _fit(before: Array, after: Array) -> Array:
    # A few points close together cannot show a turn.
    if len(before) >= 8:
        matrix, _ = cv2.estimateAffinePartial2D(before, after, method=cv2.LMEDS, refineIters=2)
        if matrix is not None:
            return np.vstack([matrix, (0, 0, 1)])
    return shift((after - before).mean(axis=0))
