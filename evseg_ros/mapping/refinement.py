"""Refines the sweep's matches to a fraction of a pixel, and keeps their residuals."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.alignment import AlignedPictures
from evseg_ros.mapping.stereo import Edges, Parallax


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # An edge's sharpness is the share of its gradient that it loses within a pixel, on both sides
    # together. A very soft edge counts as having this sharpness.
    min_sharpness: float = 0.15
    # A change of viewpoint alone shifts an edge by about this much.
    min_sigma_px: float = 0.12
    # An edge that is further off than this in a picture is hidden or changed there.
    max_shift_px: float = 1.5
    # Neighbouring pictures share their errors, so the variance is multiplied by this factor.
    variance_inflation: float = 2.5


TUNING = Tuning()


class RefinedMatches(NamedTuple):
    """The refined matches of N edges in K pictures.

    `inverse_drops` and their `sigmas` are (N,), and the other arrays are (K, N). `residuals_px` is
    how far an edge lies along its normal from where its inverse drop puts it, and `weights` is the
    inverse of that residual's variance. `sensitivities` is the edge's shift along its normal for
    each unit of inverse drop.
    """

    inverse_drops: Array
    sigmas: Array
    residuals_px: Array
    weights: Array
    sensitivities: Array

    def unexplained(self, values: Array) -> Array:
        """Removes from (K, N) values what a change of each edge's place and height explains."""
        return _fit_lines(values, self.sensitivities, self.weights)[1]


def refine(
    aligned: AlignedPictures,
    reference: int,
    edges: Edges,
    parallax: Parallax,
    inverse_drops: Array,
    gradient_noise: float,
) -> RefinedMatches:
    """Measures each edge's shift along its normal in each picture, and fits a height to those."""
    normals = edges.normals.astype(np.float32)
    steps = np.arange(-2, 3, dtype=np.float32)[:, None]
    profiles, is_seen, offsets = [], [], parallax.offsets(inverse_drops[None])
    for index, (picture, is_valid) in enumerate(zip(*aligned, strict=True)):
        u, v = parallax.places(index, offsets)
        places = u + steps * normals[0], v + steps * normals[1]
        profiles.append(cv2.remap(picture, *places, cv2.INTER_CUBIC))
        is_seen.append(cv2.remap(is_valid.view(np.uint8), u, v, cv2.INTER_NEAREST)[0])
    values = np.array(profiles).swapaxes(0, 1)
    # An edge lies where the brightness is steepest, which other edges nearby hardly shift.
    before, slopes, after = (values[2:] - values[:-2]) / 2
    own_slope = np.maximum(slopes[reference], gradient_noise)
    sharpness = np.median(
        (2 * slopes - before - after) / np.maximum(slopes, gradient_noise), axis=0
    )
    sharpness = sharpness.clip(TUNING.min_sharpness)
    offsets_px = (after - before) / (2 * sharpness * np.maximum(slopes, gradient_noise))
    shifts_px = offsets_px - offsets_px[reference]
    is_usable = np.array(is_seen, bool) & (slopes > own_slope / 3)
    is_usable &= np.abs(shifts_px) < TUNING.max_shift_px

    # Only the motion across an edge tells its height.
    sensitivities = (parallax.shifts * normals).sum(axis=1)
    variances = (0.6 * gradient_noise / (own_slope * sharpness)) ** 2 + np.float32(
        TUNING.min_sigma_px**2
    )
    weights = is_usable / variances
    _, residuals, _ = _fit_lines(shifts_px, sensitivities, weights)
    weights = weights / (1 + residuals**2 / (4 * variances))
    changes, residuals, information = _fit_lines(shifts_px, sensitivities, weights)
    sigmas = np.sqrt(TUNING.variance_inflation / information)
    return RefinedMatches(inverse_drops + changes, sigmas, residuals, weights, sensitivities)


def _fit_lines(values: Array, sensitivities: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Fits a line to each column, and returns the slopes, residuals and slopes' information."""
    shares = weights / (weights.sum(axis=0) + 1e-9)
    sensitivities, values = (
        array - (shares * array).sum(axis=0) for array in (sensitivities, values)
    )
    information = (weights * sensitivities**2).sum(axis=0) + 1e-6
    slopes = (weights * sensitivities * values).sum(axis=0) / information
    return slopes, values - slopes * sensitivities, information
