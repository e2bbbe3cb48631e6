"""Measures long, straight edges that are too faint to match pixel by pixel.

In the dark, or black on black, a bin's rim may drown in the noise. Pictures of half the size have
less noise, and all the pixels of one line can be matched together.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.alignment import AlignedPictures
from evseg_ros.mapping.cameras import PosedViews, homogeneous
from evseg_ros.mapping.quick import median
from evseg_ros.mapping.stereo import CELL_PX, Edges, Parallax, find_edges, sweep


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans. Their pixels are those of a halved picture."""

    blur_px: float = 1.3
    # The noise of a gradient counts by this share. Halving and blurring reduce the noise, and a
    # whole line allows a lower threshold than a single edge.
    noise_share: float = 0.3
    # The Hough transform finds lines within these limits.
    min_length_px: int = 30
    max_gap_px: int = 14
    min_votes: int = 9
    # An edge belongs to a line if it lies this near, and their angle has at least this cosine.
    max_distance_px: float = 2.0
    min_cosine: float = 0.9
    # This share of the cells along a line must hold one of its edges.
    min_fill_share: float = 0.5
    # A line's lowest matching cost must be under this limit. Every height whose cost is within the
    # margin of the lowest is plausible.
    max_cost: float = 0.6
    plausible_cost_margin: float = 0.02
    # A line runs along the camera's motion if the sweep shifts it sideways by less than this.
    min_shift_px: float = 2.5


TUNING = Tuning()


def faint_lines(
    aligned: AlignedPictures,
    reference: int,
    views: PosedViews,
    is_wanted: Array,
    plane: float,
    limits: tuple[float, float],
    gradient_noise: float,
) -> Array:
    """Returns (4, N) points along the faint lines.

    The first three rows are x, y and z at the line's greatest plausible height. The fourth is its
    least plausible height. A line along the camera's motion could be at any height, so both of its
    heights are the greatest.

    The pictures are aligned on the height `plane`, and `limits` are as for `sweep`.
    """
    pictures = [
        cv2.GaussianBlur(cv2.pyrDown(picture), (0, 0), TUNING.blur_px)
        for picture in aligned.pictures
    ]
    inner = np.ones((5, 5), np.uint8)
    is_valid = [
        cv2.erode(valid[::2, ::2].astype(np.uint8), inner) > 0 for valid in aligned.is_valid
    ]
    views, noise, is_wanted = (
        views.shrunk(2),
        TUNING.noise_share * gradient_noise,
        is_wanted[::2, ::2],
    )
    edges = find_edges(pictures[reference], is_valid[reference], is_wanted, noise)
    is_free = edges.read(is_wanted)
    marks = np.zeros(is_wanted.shape, np.uint8)
    marks[tuple(edges.pixels[1::-1, is_free].astype(int))] = 1
    found = cv2.HoughLinesP(
        marks, 2, np.pi / 90, TUNING.min_votes, None, TUNING.min_length_px, TUNING.max_gap_px
    )
    points = [np.zeros((4, 0))]
    if found is None or not is_free.any():
        return points[0]
    parallax = Parallax.of(edges, views, plane)
    matches = sweep(AlignedPictures(pictures, is_valid), reference, edges, parallax, limits, noise)
    shifts_px = np.ptp((parallax.shifts * edges.normals).sum(axis=1), axis=0) * np.ptp(limits)
    for ends in found.reshape(-1, 2, 2):
        is_member = is_free & _lies_on(edges, ends)
        length_px = np.hypot(*(ends[1] - ends[0]))
        if np.count_nonzero(is_member) < max(
            TUNING.min_votes, TUNING.min_fill_share * length_px / CELL_PX
        ):
            continue
        costs = matches.costs[is_member].mean(axis=0)
        if costs.min() < TUNING.max_cost:
            plausible = matches.planes[costs < costs.min() + TUNING.plausible_cost_margin]
            lowest, highest = views.origin[2] - 1 / plausible[[0, -1]]
            is_along_motion = median(shifts_px[is_member]) < TUNING.min_shift_px
            # The line is extended, as a rim may go on where it is fainter still.
            ends = ends + np.outer((-1, 1), ends[1] - ends[0]) * 2 * TUNING.max_gap_px / length_px
            pixels = homogeneous(np.linspace(ends[0], ends[1], int(np.ptp(ends, axis=0).max())))
            least_height = highest if is_along_motion else lowest
            points.append(np.insert(views.at_height(pixels, highest), 3, least_height, axis=0))
    return np.hstack(points)


def _lies_on(edges: Edges, ends: Array) -> Array:
    span = complex(*(ends[1] - ends[0]))
    local = ((edges.pixels[:2].T - ends[0]) @ (1, 1j)) * abs(span) / span
    is_parallel = np.abs((edges.normals.T @ (1, 1j) * abs(span) / span).imag) > TUNING.min_cosine
    is_along = np.abs(local.real - abs(span) / 2) <= abs(span) / 2
    return np.asarray(is_parallel & is_along & (np.abs(local.imag) < TUNING.max_distance_px))
