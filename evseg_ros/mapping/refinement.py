"""Refines the sweep's matches to a fraction of a pixel, and keeps what is left of their errors."""

from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.alignment import Aligned
from evseg_ros.mapping.stereo import Edges, Parallax

# This is how much of its slope a very soft edge loses, on both sides together, in a pixel.
_LEAST_SHARPNESS = 0.15
# A change of viewpoint alone shifts an edge by about this much.
_LEAST_SIGMA_PX = 0.12
# An edge that is further off than this is hidden or changed in that picture.
_FURTHEST_PX = 1.5
# Neighbouring pictures share their errors, so they count for fewer than they are.
_VARIANCE_INFLATION = 2.5


class Refined(NamedTuple):
    """N edges in K pictures. `nearness` and its `sigmas` are (N,), and the rest is (K, N).

    `residuals_px` is how far across itself an edge lies from where its nearness puts it, and
    `weights` is the inverse variance of that. `levers` is that shift for each unit of nearness.
    """

    nearness: Array
    sigmas: Array
    residuals_px: Array
    weights: Array
    levers: Array

    def unexplained(self, values: Array) -> Array:
        """Removes from (K, N) values what a change of each edge's place and height explains."""
        return _fit(values, self.levers, self.weights)[1]


def refine(
    aligned: Aligned,
    reference: int,
    edges: Edges,
    parallax: Parallax,
    nearness: Array,
    slope_noise: float,
) -> Refined:
    """Finds how far across itself each edge lies in each picture, and fits a line to those."""
    normals = edges.normals.astype(np.float32)
    steps = np.arange(-2, 3, dtype=np.float32)[:, None]
    profiles, is_seen, offsets = [], [], parallax.offsets(nearness[None])
    for index, (picture, is_valid) in enumerate(zip(*aligned, strict=True)):
        u, v = parallax.places(index, offsets)
        places = u + steps * normals[0], v + steps * normals[1]
        profiles.append(cv2.remap(picture, *places, cv2.INTER_CUBIC))
        is_seen.append(cv2.remap(is_valid.view(np.uint8), u, v, cv2.INTER_NEAREST)[0])
    values = np.array(profiles).swapaxes(0, 1)
    # An edge lies where the brightness is steepest, which other edges nearby hardly shift.
    before, slopes, after = (values[2:] - values[:-2]) / 2
    own_slope = np.maximum(slopes[reference], slope_noise)
    sharpness = np.median((2 * slopes - before - after) / np.maximum(slopes, slope_noise), axis=0)
    sharpness = sharpness.clip(_LEAST_SHARPNESS)
    offsets_px = (after - before) / (2 * sharpness * np.maximum(slopes, slope_noise))
    shifts_px = offsets_px - offsets_px[reference]
    is_usable = np.array(is_seen, bool) & (slopes > own_slope / 3)
    is_usable &= np.abs(shifts_px) < _FURTHEST_PX

    # Only the motion across an edge tells its height.
    levers = (parallax.shifts * normals).sum(axis=1)
    variances = (0.6 * slope_noise / (own_slope * sharpness)) ** 2 + np.float32(_LEAST_SIGMA_PX**2)
    weights = is_usable / variances
    _, residuals, _ = _fit(shifts_px, levers, weights)
    weights = weights / (1 + residuals**2 / (4 * variances))
    changes, residuals, information = _fit(shifts_px, levers, weights)
    sigmas = np.sqrt(_VARIANCE_INFLATION / information)
    return Refined(nearness + changes, sigmas, residuals, weights, levers)


def _fit(values: Array, levers: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Fits a line for each column. Returns its slope, the residuals and the slope's information."""
    shares = weights / (weights.sum(axis=0) + 1e-9)
    levers, values = (array - (shares * array).sum(axis=0) for array in (levers, values))
    information = (weights * levers**2).sum(axis=0) + 1e-6
    slopes = (weights * levers * values).sum(axis=0) / information
    return slopes, values - slopes * levers, information
