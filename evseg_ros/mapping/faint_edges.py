"""Measures long, straight edges that are too faint to match pixel by pixel.

In the dark, or black on black, a bin's rim may drown in the noise. Halved pictures have less
of it, and all the pixels of one line can be matched together.
"""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.alignment import Aligned
from evseg_ros.mapping.cameras import PosedViews, homogeneous
from evseg_ros.mapping.quick import median
from evseg_ros.mapping.stereo import CELL_PX, Edges, Parallax, find_edges, sweep

_BLUR_PX = 1.3
# Halving and blurring leave this share of a gradient's noise. Lines allow a lower threshold too.
_NOISE_SHARE = 0.3
# These are in the halved picture's pixels.
_MIN_LENGTH_PX, _MAX_GAP_PX, _WIDTH_PX, _MIN_VOTES = 30, 14, 2.0, 9
_MIN_FILL = 0.5
_MAX_COST, _PLAUSIBLE_COST = 0.6, 0.02
# A line that shifts across itself by less than this in the sweep runs along the motion.
_LEAST_SHIFT_PX = 2.5
# The cosine of the largest angle between an edge and its line.
_MIN_ALIGNMENT = 0.9


def faint_lines(
    aligned: Aligned,
    reference: int,
    views: PosedViews,
    is_wanted: Array,
    plane: float,
    limits: tuple[float, float],
    slope_noise: float,
) -> Array:
    """Returns (4, N): points along the lines, as high as each could be, and its least height.

    A line that runs along the camera's motion could be at any height, and counts as high.

    The pictures are aligned on the height `plane`, and `limits` are as for `sweep`.
    """
    pictures = [cv2.GaussianBlur(cv2.pyrDown(p), (0, 0), _BLUR_PX) for p in aligned.pictures]
    inner = np.ones((5, 5), np.uint8)
    is_valid = [cv2.erode(v[::2, ::2].astype(np.uint8), inner) > 0 for v in aligned.is_valid]
    views, noise, is_wanted = views.shrunk(2), _NOISE_SHARE * slope_noise, is_wanted[::2, ::2]
    edges = find_edges(pictures[reference], is_valid[reference], is_wanted, noise)
    is_free = edges.read(is_wanted)
    marks = np.zeros(is_wanted.shape, np.uint8)
    marks[tuple(edges.pixels[1::-1, is_free].astype(int))] = 1
    found = cv2.HoughLinesP(marks, 2, np.pi / 90, _MIN_VOTES, None, _MIN_LENGTH_PX, _MAX_GAP_PX)
    points = [np.zeros((4, 0))]
    if found is None or not is_free.any():
        return points[0]
    parallax = Parallax.of(edges, views, plane)
    matches = sweep(Aligned(pictures, is_valid), reference, edges, parallax, limits, noise)
    shifts_px = np.ptp((parallax.shifts * edges.normals).sum(axis=1), axis=0) * np.ptp(limits)
    for ends in found.reshape(-1, 2, 2):
        is_member = is_free & _lies_on(edges, ends)
        length_px = np.hypot(*(ends[1] - ends[0]))
        if np.count_nonzero(is_member) < max(_MIN_VOTES, _MIN_FILL * length_px / CELL_PX):
            continue
        costs = matches.costs[is_member].mean(axis=0)
        if costs.min() < _MAX_COST:
            plausible = matches.planes[costs < costs.min() + _PLAUSIBLE_COST]
            lowest, highest = views.origin[2] - 1 / plausible[[0, -1]]
            is_along_motion = median(shifts_px[is_member]) < _LEAST_SHIFT_PX
            # A rim goes on where it is fainter still.
            ends = ends + np.outer((-1, 1), ends[1] - ends[0]) * 2 * _MAX_GAP_PX / length_px
            pixels = homogeneous(np.linspace(ends[0], ends[1], int(np.ptp(ends, axis=0).max())))
            least = highest if is_along_motion else lowest
            points.append(np.insert(views.at_height(pixels, highest), 3, least, axis=0))
    return np.hstack(points)


def _lies_on(edges: Edges, ends: Array) -> Array:
    span = complex(*(ends[1] - ends[0]))
    local = ((edges.pixels[:2].T - ends[0]) @ (1, 1j)) * abs(span) / span
    is_parallel = np.abs((edges.normals.T @ (1, 1j) * abs(span) / span).imag) > _MIN_ALIGNMENT
    is_along = np.abs(local.real - abs(span) / 2) <= abs(span) / 2
    return np.asarray(is_parallel & is_along & (np.abs(local.imag) < _WIDTH_PX))
