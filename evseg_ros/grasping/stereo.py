"""Measures the heights of edges on and around an object, by matching them between frames.

Frames place an edge several times more finely than masks do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.pixels import peak_offset
from evseg_ros.grasping.prisms import Prism, Sightlines
from evseg_ros.grasping.views import Shot, View, sample

_OWN_POINTS, _TABLE_POINTS = 36, 16
_STEPS = 24
# The sweep's reach beyond the prism, as shares of the drop from the camera.
_ABOVE, _BELOW = 0.1, 0.16
_PATCH = np.linspace(-0.012, 0.012, 7, dtype=np.float32)[:, None]
# As a share of the drop. Edges that are seen from further apart look too different.
WIDEST_BASELINE = 0.28
_BLOCK = 5
_MIN_MATCH = 0.75
_RIM = np.ones((5, 5), np.uint8)
_CLEAR = np.ones((9, 9), np.uint8)


class Edges(NamedTuple):
    heights: Array
    weights: Array


def match_edges(views: Sequence[View], lines: Sightlines, prism: Prism) -> tuple[Edges, Edges]:
    """Those of the object, and those around it. The views must have frames."""
    offsets = lines.sideways - lines.sideways.mean(axis=0)
    heading = offsets[np.argmax((offsets**2).sum(axis=1))]
    heading = heading / np.hypot(*heading)
    along = offsets @ heading
    nadir = (prism.centre - lines.cameras[:, :2].mean(axis=0)) @ heading
    half = min(np.ptp(along), WIDEST_BASELINE * lines.rough_drop_m) / 2
    middle = np.clip(nadir, along.min() + half, along.max() - half)
    spread = middle + half * np.array([0, -1, 1, 0.5])
    chosen = dict.fromkeys(np.abs(along - spread[:, None]).argmin(axis=1).tolist())
    reference, *others = (views[index] for index in chosen)
    frame = reference.frame
    assert frame

    camera = frame.pose[:3, 3]
    drop = camera[2] - prism.high
    nearness = np.linspace(
        1 / (camera[2] - prism.low + _BELOW * drop), 1 / (drop - _ABOVE * drop), _STEPS
    )
    rows, columns, own_count = _choose_edges(reference, frame, frame.pose[:2, :2].T @ heading)
    if len(rows) == 0 or not others:
        return (Edges(np.zeros(0), np.zeros(0)),) * 2
    rays = frame.lens.rays[frame.region][rows, columns] @ frame.pose[:3, :3].T
    rays /= np.maximum(-rays[:, 2:], 1e-3)
    # For each edge: its place at each height, and then a level line across it at one of them.
    points = np.ones((4, _STEPS + len(_PATCH), len(rays)), np.float32)
    points[:3, :_STEPS] = camera[:, None, None] + rays.T[:, None] / nearness[:, None]
    points[:, _STEPS:] = points[:, _STEPS // 2, None]
    points[:2, _STEPS:] += heading[:, None, None] * _PATCH / nearness[_STEPS // 2]
    wanted = unit_patches(sample(frame.smooth, frame.places(points[:, _STEPS:])))
    matches = np.array([_correlate(each.frame, points, wanted) for each in others if each.frame])
    is_seen = np.isfinite(matches)
    counts = is_seen.sum(axis=0)
    mean = np.where(is_seen, matches, 0).sum(axis=0) / np.maximum(counts, max(len(others) / 2, 1))
    steps, weights = _peaks(mean)
    heights = camera[2] - 1 / (nearness[0] + steps * (nearness[1] - nearness[0]))
    return Edges(heights[:own_count], weights[:own_count]), Edges(
        heights[own_count:], weights[own_count:]
    )


def _choose_edges(view: View, frame: Shot, heading: Array) -> tuple[Array, Array, int]:
    """The steepest across the motion, well spread. So many of them, first, are the object's."""
    picture, labels = frame.smooth, view.labels.image
    x, y = heading
    slopes = np.abs(cv2.filter2D(picture, -1, np.array([[0, -y, 0], [-x, 0, x], [0, y, 0]])))
    rows, columns = (each // _BLOCK for each in picture.shape)
    blocks = slopes[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
    down, across = np.divmod(
        blocks.swapaxes(1, 2).reshape(rows, columns, -1).argmax(axis=2), _BLOCK
    )
    v = (down + _BLOCK * np.arange(rows)[:, None]).ravel()
    u = (across + _BLOCK * np.arange(columns)).ravel()
    order = np.argsort(-slopes[v, u])
    v, u = v[order], u[order]
    mask = (labels == view.id).view(np.uint8)
    taken = (labels != 0) | view.is_blind[frame.region]
    is_own = (cv2.dilate(mask, _RIM) > cv2.dilate(taken.view(np.uint8) - mask, _RIM))[v, u]
    is_table = cv2.dilate(taken.view(np.uint8), _CLEAR)[v, u] == 0
    # Its outline has the strongest edges, but they change their look as its sides come into view.
    inner = np.flatnonzero(cv2.erode(mask, _RIM, iterations=2)[v, u])[: _OWN_POINTS // 3]
    is_own[inner] = False
    own = np.concatenate([inner, np.flatnonzero(is_own)])[:_OWN_POINTS]
    table = np.flatnonzero(is_table)[:_TABLE_POINTS]
    both = np.concatenate([own, table])
    return v[both], u[both], len(own)


def _correlate(frame: Shot, points: Array, wanted: Array) -> Array:
    """(steps, edges). NaN where the frame does not show it."""
    places = frame.places(points).reshape(len(points[0]), -1)
    patches = places[:_STEPS] + (places[_STEPS:] - places[_STEPS // 2])[:, None]
    found = sample(frame.smooth, patches.reshape(-1, wanted.shape[1], 2))
    return np.asarray(
        (unit_patches(found.reshape(len(_PATCH), _STEPS, -1)) * wanted[:, None]).sum(axis=0)
    )


def unit_patches(patches: Array) -> Array:
    """Along the first axis, so that the product of two is their correlation."""
    patches = patches - patches.sum(axis=0) / np.float32(len(patches))
    return np.asarray(patches / np.sqrt((patches * patches).sum(axis=0) + 1))


def _peaks(matches: Array) -> tuple[Array, Array]:
    """For each column: where it peaks, and a weight that is zero unless it does so clearly."""
    columns, best = np.arange(matches.shape[1]), matches.argmax(axis=0)
    inner = best.clip(1, len(matches) - 2)
    before, peak, after = (matches[inner + step, columns] for step in (-1, 0, 1))
    is_rival = np.abs(np.arange(len(matches))[:, None] - best) > _STEPS // 5
    lead = peak - np.where(is_rival, matches, -1).max(axis=0)
    weights = ((peak - _MIN_MATCH) / (1 - _MIN_MATCH)).clip(0, 1) ** 2 * (lead / 0.1).clip(0, 1)
    return inner + peak_offset(before, peak, after).clip(-1, 1), weights * (inner == best)
