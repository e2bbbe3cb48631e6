"""Finds corners in the reference picture, and tracks them into the other keyframes."""

from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.pictures import gradients_of
from evseg_ros.mapping.quick import nonzero

_MOST_FEATURES = 110
_WINDOW_PX, _SPACING_PX = 13, 9
# A corner must be this many times stronger than those that noise makes.
_MIN_STRENGTH = 3.0
# However strong a corner is, a change of viewpoint shifts its match by about this much.
_LEAST_SIGMA_PX = 0.06
_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)


class FeatureTracks(NamedTuple):
    """N corners at `pixels` (N, 2), found at `matches` (K, 2, N) where `is_found` (K, N).

    `whitening` (N, 2, 2) turns a match's error into two numbers of unit variance.
    """

    pixels: Array
    matches: Array
    is_found: Array
    whitening: Array


def track_corners(
    aligned: list[Array], is_valid: list[Array], reference: int, noise: float, slope_noise: float
) -> FeatureTracks:
    """The pictures are aligned on one plane, so only parallax is left for the tracker to find.

    `noise` is a pixel's before smoothing, and `slope_noise` that of the smoothed gradient.
    """
    picture, inner = aligned[reference], np.ones((_WINDOW_PX,) * 2, np.uint8)
    # The border of what a picture shows would itself look like an edge.
    outer = np.ones((_WINDOW_PX + 6,) * 2, np.uint8)
    usable = [cv2.erode(valid.view(np.uint8), outer, borderValue=0) for valid in is_valid]
    dx, dy = gradients_of(picture)
    xx, xy, yy = (cv2.blur(a * b, inner.shape) for a, b in ((dx, dx), (dx, dy), (dy, dy)))
    weakest = ((xx + yy) / 2 - cv2.magnitude((xx - yy) / 2, xy)) * usable[reference]
    is_peak = weakest == cv2.dilate(weakest, np.ones((_SPACING_PX,) * 2, np.uint8))
    rows, columns = nonzero(is_peak & (weakest > _MIN_STRENGTH * slope_noise**2))
    best = np.argsort(-weakest[rows, columns])[:_MOST_FEATURES]
    rows, columns = rows[best], columns[best]
    pixels = np.column_stack([columns, rows]).astype(np.float32)

    matches = np.tile(pixels, (len(aligned), 1, 1))
    is_found = np.zeros(matches.shape[:2], bool)
    gain = 250 / max(float(picture.max()), 1e-6)
    template = cv2.convertScaleAbs(picture, alpha=gain)
    # Going outwards from the reference, each picture's search starts from its neighbour's matches.
    for index in sorted(range(len(aligned)), key=lambda index: abs(index - reference))[1:]:
        if len(pixels):
            start = matches[index - np.sign(index - reference)].copy()
            other = cv2.convertScaleAbs(aligned[index], alpha=gain)
            found, status, _ = cv2.calcOpticalFlowPyrLK(
                *(template, other, pixels, start),
                winSize=inner.shape,
                maxLevel=1,
                criteria=_UNTIL,
                flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
                minEigThreshold=1e-7,
            )
            is_inside = cv2.remap(usable[index], found[None], None, cv2.INTER_NEAREST)[0]
            matches[index], is_found[index] = found, (status[:, 0] & is_inside) > 0

    tensors = np.array([[xx, xy], [xy, yy]])[:, :, rows, columns].transpose(2, 0, 1).astype(float)
    covariances = np.linalg.inv(tensors * _WINDOW_PX**2 / (2 * noise**2))
    whitening = np.linalg.inv(np.linalg.cholesky(covariances + _LEAST_SIGMA_PX**2 * np.eye(2)))
    return FeatureTracks(pixels, matches.swapaxes(1, 2), is_found, whitening)
