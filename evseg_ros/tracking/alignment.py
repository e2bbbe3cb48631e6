"""Measures affine motion between two pyramids by Lucas-Kanade, for many objects at once.

Points are (K, POINTS, 3): x, y and 1 in cells of the grid, for K objects. A motion is a (2, 3)
matrix that gives each point's displacement.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.tracking.pyramids import DARK_MEAN, GRID, LEVEL_SCALES, Pyramid, quick_median

POINTS = 64


@dataclass(frozen=True)
class Tuning:
    """Lengths are in cells. These were tuned on ten swaying photos, lit, dark and blurred."""

    # A match is never trusted to better than this.
    least_error: float = 0.1
    # Nor is a pyramid's value: from a lit frame, from a dark one, and from events.
    least_noise: float = 0.02
    dark_noise: float = 0.25
    event_noise: float = 1.5
    # These say how firmly a motion keeps to its prediction: in its shift, and its turn and stretch.
    scene_prior: tuple[float, float] = (2.0, 2e3)
    object_prior: tuple[float, float] = (3.0, 3e3)
    # The scene's motion is measured at so many cells, besides the objects' points.
    scene_points: int = 512
    # Iterations at a level end when no shift changes by more than this many of its pixels.
    converged: float = 0.12
    most_iterations: int = 4
    # An object matches nowhere if its squared errors are so many times its values' variance.
    mismatch: float = 1.0
    # So many objects are enough for a first guess at the scene's motion.
    leading_objects: int = 2


TUNING = Tuning()


_RIGID = 1e11
_LINEAR_PART = np.diag([1.0, 1.0, 0.0])
CENTRE = np.array([GRID.width / 2, GRID.height / 2, 1])


def align_scene(
    before: Pyramid,
    after: Pyramid,
    points: Array,
    predicted: Array,
    excluded: Array | None,
    aspect: float,
) -> Array:
    """Returns the one motion that fits the objects' points and the rest of the picture best.

    It is a shift, a turn and a zoom, for cells that are `aspect` times as wide as they are high. A
    free stretch could take in a thing that moves on its own. `excluded` marks the cells of those.
    """
    on_objects = points.reshape(1, -1, 3)
    everywhere = np.concatenate([_steepest(before, excluded)[None], on_objects], axis=1)
    # The objects alone make the first guess, so that a large thing which passes cannot lead it.
    first = on_objects if len(points) >= TUNING.leading_objects else everywhere
    stages = (2, first), (0, everywhere)
    return np.asarray(_align(before, after, stages, predicted[None], _scene_prior(aspect))[0][0])


def align_objects(
    before: Pyramid, after: Pyramid, points: Array, predicted: Array, *, is_calm: bool
) -> Array:
    """Returns (K, 2, 3) motions. An object that shows nothing keeps the one `predicted` for it.

    The motion is NaN for one that matches nowhere, as when it is covered or has gone. A scene
    that `is_calm` has nothing that moves on its own, and needs only the finest level.
    """
    prior = _prior(points.mean(axis=1), *TUNING.object_prior)
    stages = [(level, points) for level in ((0,) if is_calm else (1, 0))]
    motions, earlier, later = _align(before, after, stages, predicted, prior)
    values = np.array([earlier, later - earlier, np.isfinite(later + earlier)], np.float32)
    values[:2, values[2] == 0] = 0
    (total, _, count), (squares, errors, _) = values.sum(axis=2), (values * values).sum(axis=2)
    spread = squares - total * total / (count + 1e-6) + count * _least_noise(after) ** 2
    motions[errors > TUNING.mismatch * spread] = np.nan
    return motions


def _least_noise(pyramid: Pyramid) -> float:
    if pyramid.is_events:
        return TUNING.event_noise
    return TUNING.dark_noise if pyramid.strength < DARK_MEAN else TUNING.least_noise


def _steepest(pyramid: Pyramid, excluded: Array | None) -> Array:
    """Returns (N, 3): the cells whose slopes are steepest, as they alone show motion."""
    level, count = pyramid.levels[LEVEL_SCALES.index(1)], TUNING.scene_points
    slopes = (level[..., 1] ** 2 + level[..., 2] ** 2).ravel()
    if excluded is not None:
        slopes[excluded.ravel()] = 0
    points = np.ones((count, 3), np.float32)
    points[:, 1], points[:, 0] = np.divmod(np.argpartition(slopes, -count)[-count:], GRID.width)
    return points


@lru_cache(maxsize=1)
def _scene_prior(aspect: float) -> Array:
    stretches = np.array([[1, 0, 0, 0, -1, 0], [0, aspect, 0, 1 / aspect, 0, 0]])
    return np.asarray(_prior(CENTRE[None], *TUNING.scene_prior) + _RIGID * stretches.T @ stretches)


def _prior(centres: Array, shift: float, deformation: float) -> Array:
    """Returns (K, 6, 6) inverse covariances, for the rows of a motion laid end to end."""
    block = shift * centres[:, :, None] * centres[:, None] + deformation * _LINEAR_PART
    prior = np.zeros((len(centres), 6, 6))
    prior[:, :3, :3] = prior[:, 3:, 3:] = block
    return prior


def _align(
    before: Pyramid,
    after: Pyramid,
    stages: Sequence[tuple[int, Array]],
    predicted: Array,
    prior: Array,
) -> tuple[Array, Array, Array]:
    """Each stage is a level of the pyramids, and the points to match at it.

    It returns the motions, and the (K, N) values of both pyramids that it compared last.
    """
    motions, count, least_noise = predicted.copy(), len(predicted), _least_noise(after)
    for level, points in stages:
        places, basis = map(np.ascontiguousarray, (points[..., :2], points.transpose(2, 0, 1)))
        centres, scale = points[:, ::8].mean(axis=1)[..., None], np.float32(LEVEL_SCALES[level])
        earlier = _sample(before.levels[level], places * scale)
        for _ in range(TUNING.most_iterations):
            moved = places + points @ motions.transpose(0, 2, 1).astype(np.float32)
            later = _sample(after.levels[level], moved * scale)
            sums = _normal_equations(earlier, later, basis, least_noise)
            pull = prior @ (motions - predicted).reshape(count, 6, 1)
            update = np.linalg.solve(sums[:, :6, :6] + prior, sums[:, :6, 6:] + pull)
            update = update.reshape(count, 2, 3)
            motions -= update
            if np.abs(update @ centres).max() * scale < TUNING.converged:
                break
    return motions, earlier[0], later[0]


def _sample(level: Array, places: Array) -> Array:
    """Returns (3, K, N), which is NaN outside the picture."""
    values = cv2.remap(level, places, None, cv2.INTER_LINEAR, borderValue=(np.nan,) * 3)
    return np.ascontiguousarray(values.transpose(2, 0, 1))


def _normal_equations(earlier: Array, later: Array, basis: Array, least_noise: float) -> Array:
    """Returns (K, 7, 7) weighted products of the six slopes of the error, and of the error.

    `basis` has the points as (3, K, N).
    """
    terms = earlier + later
    terms *= np.float32(0.5)
    np.subtract(later[0], earlier[0], out=terms[0])
    cv2.patchNaNs(terms.reshape(3, -1), 0)
    squares = terms * terms
    noise = 2 * quick_median(squares[0].ravel()[::5]) + least_noise**2
    # These are Cauchy's weights, by which a point that does not match counts for little.
    terms /= np.sqrt(noise + squares[0] + TUNING.least_error**2 * (squares[1] + squares[2]))
    rows = np.empty((7, *terms.shape[1:]), np.float32)
    np.multiply(terms[1], basis, out=rows[:3])
    np.multiply(terms[2], basis, out=rows[3:6])
    rows[6] = terms[0]
    return np.asarray(rows.transpose(1, 0, 2) @ rows.transpose(1, 2, 0))
