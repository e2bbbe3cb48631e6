"""Refines rough positions of a board's corners to subpixel accuracy.

The pattern around a corner is the same after half a turn, however it is blurred or exposed. So a
corner is where opposite samples agree best. Unlike OpenCV's refinement, this needs no sharp edges,
is not drawn aside by ChArUco markers, and tells when there is no corner at all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.offline.calibration.board import Board


@dataclass(frozen=True)
class CornerTuning:
    """The parameters of the refinement, most of which were tuned on simulated boards.

    Lengths are in squares, unless their names give a unit.
    """

    # Some printed boards have outer squares of half the width, and the samples stay within those.
    radius: float = 0.35
    samples_across: int = 12
    smoothing: float = 0.04
    min_smoothing_px: float = 0.8
    iterations: int = 6
    max_shift: float = 0.3
    # A corner at the picture's edge needs this share of its samples.
    min_samples: float = 0.4
    # These limit the samples' correlation with an ideal corner, and their asymmetry divided by
    # their standard deviation.
    min_correlation: float = 0.5
    max_asymmetry: float = 0.3
    # Views whose edges are wider than this count as blurred.
    max_edge_width: float = 0.3


TUNING = CornerTuning()
MIN_CORNERS = 8

# A projection maps (..., 3) points of the board to (..., 2) pixels.
Projection = Callable[[Array], Array]


class Corners(NamedTuple):
    """The board's corners in one picture.

    `pixels` is (N, 2), and NaN for corners that were not seen. `edge_px` is the width of the
    squares' edges, in the more blurred direction.
    """

    pixels: Array
    edge_px: float
    square_px: float

    @property
    def is_blurred(self) -> bool:
        return self.edge_px > TUNING.max_edge_width * self.square_px


def refine_corners(image: Array, board: Board, rough: Array, project: Projection) -> Corners | None:
    """Returns the refined corners, or None if too few of them are found to give a pose.

    `rough` is (N, 2) pixels, with NaN for unknown corners. `project` gives the shape of each
    corner's surroundings in the picture.
    """
    with np.errstate(invalid="ignore"):
        chosen = np.flatnonzero(((rough > 0) & (rough < image.shape[::-1])).all(axis=1))
    if len(chosen) < MIN_CORNERS:
        return None
    pattern = _sample_pattern(board)
    on_edges = TUNING.radius * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
    steps = np.insert(np.vstack([(0, 0), on_edges, pattern, -pattern]), 2, 0, axis=1)
    around = project(board.points[chosen, None] + board.square_m * steps)
    around = (around[:, 1:] - around[:, :1]).astype(np.float32)
    to_edges, offsets = around[:, :4], around[:, 4:]
    square_px = float(np.median(np.linalg.norm(to_edges, axis=2))) / TUNING.radius
    if not 4 < square_px < max(image.shape):
        return None
    smoothing_px = max(TUNING.min_smoothing_px, TUNING.smoothing * square_px)
    layers = _with_gradients(image, smoothing_px)

    positions = rough[chosen].astype(np.float32)
    for _ in range(TUNING.iterations):
        ahead, behind = np.split(_sample(layers, positions, offsets), 2, axis=1)
        is_inside = np.isfinite(ahead[..., 0] + behind[..., 0])
        differences = np.where(is_inside[..., None], ahead - behind, 0)
        levels = np.where(is_inside, ahead[..., 0] + behind[..., 0], 0) / 2
        # The last two unknowns are the slope of the lighting, which would shift the corner.
        design = np.dstack([differences[..., 1:], levels[..., None] * pattern])
        transposed = design.transpose(0, 2, 1)
        change = np.linalg.solve(
            transposed @ design + 1e-3 * np.eye(4), transposed @ -differences[..., :1]
        )
        positions += change[:, :2, 0].clip(-2, 2)
    residuals = (differences[..., :1] + design @ change)[..., 0]

    counts = is_inside.sum(axis=1).clip(1)
    varying = (levels - (levels.sum(axis=1) / counts)[:, None]) * is_inside
    spreads = np.sqrt((varying**2).sum(axis=1) / counts) + 1e-6
    is_good = (
        (counts >= TUNING.min_samples * len(pattern))
        & (
            np.abs(varying @ np.sign(pattern.prod(axis=1)))
            > TUNING.min_correlation * counts * spreads
        )
        & (np.sqrt((residuals**2).sum(axis=1) / counts) < TUNING.max_asymmetry * 2 * spreads)
        & (np.linalg.norm(positions - rough[chosen], axis=1) < TUNING.max_shift * square_px)
        & (np.abs(change[:, :2, 0]).max(axis=1) < 0.05)
    )
    if is_good.sum() < MIN_CORNERS or not _spans_rows_and_columns(board, chosen[is_good]):
        return None
    pixels = np.full(rough.shape, np.nan)
    pixels[chosen[is_good]] = positions[is_good]

    contrasts = varying.max(axis=1) - varying.min(axis=1)
    slopes = np.linalg.norm(_sample(layers, positions, to_edges)[..., 1:], axis=2)
    widths = np.nan_to_num(contrasts[:, None] / (slopes + 1e-6), nan=square_px)[is_good]
    # Of two opposite edges, one may be out of the picture.
    width_px = np.median(widths.reshape(-1, 2, 2).min(axis=2), axis=0).max()
    own_px = np.sqrt(max(0, width_px**2 - 2 * np.pi * (smoothing_px**2 + 0.5)))
    return Corners(pixels, float(own_px), square_px)


def _sample_pattern(board: Board) -> Array:
    """Returns (S, 2) steps from a corner, in squares, to one of each pair of opposite samples."""
    line = np.linspace(-TUNING.radius, TUNING.radius, TUNING.samples_across)
    steps = np.dstack(np.meshgrid(line, line[line > 0])).reshape(-1, 2)
    if not board.dictionary:
        return steps
    # A marker's black border is symmetric too, but its code is not.
    border = board.marker_share / (board.markers.markerSize + 2)
    return np.asarray(steps[np.abs(steps).min(axis=1) < (1 - board.marker_share + border) / 2])


def _with_gradients(image: Array, smoothing_px: float) -> Array:
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), smoothing_px)
    slopes = (cv2.Sobel(smooth, -1, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    layers = cv2.merge([smooth, *slopes])
    # Near the border, smoothing invents what lies beyond the picture.
    rim = int(np.ceil(2 * smoothing_px))
    layers[:rim] = layers[-rim:] = layers[:, :rim] = layers[:, -rim:] = np.nan
    return layers


def _sample(layers: Array, positions: Array, offsets: Array) -> Array:
    x, y = (positions[:, None, axis] + offsets[..., axis] for axis in range(2))
    return cv2.remap(layers, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _spans_rows_and_columns(board: Board, indices: Array) -> bool:
    """Tells whether the corners give the board's pose, which those near one line do not."""
    spread = np.linalg.eigvalsh(np.cov(board.points[indices, :2].T))[0]
    return bool(spread > (0.45 * board.square_m) ** 2)
