"""Finds corners in the reference picture, and tracks them into the other keyframes."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.pictures import gradients_of
from evseg_ros.mapping.quick import nonzero


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    max_corners: int = 110
    # The tracker's window has this side, and a corner is the strongest in a square of the second.
    window_px: int = 13
    spacing_px: int = 9
    # A corner must be this many times stronger than the corners that noise makes.
    min_strength: float = 3.0
    # However strong a corner is, a change of viewpoint shifts its match by about this much.
    min_sigma_px: float = 0.06


TUNING = Tuning()
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)


class FeatureTracks(NamedTuple):
    """N corners of the reference picture, and their matches in K pictures.

    `pixels` is (N, 2), `matches` is (K, 2, N), and `is_found` is (K, N). `whitening` is (N, 2, 2),
    and turns a match's error into two numbers of unit variance.
    """

    pixels: Array
    matches: Array
    is_found: Array
    whitening: Array


def track_corners(
    aligned: list[Array], is_valid: list[Array], reference: int, noise: float, gradient_noise: float
) -> FeatureTracks:
    """Tracks corners through pictures that are aligned on one plane, so only parallax moves them.

    `noise` is the standard deviation of a pixel before smoothing, and `gradient_noise` is that of
    the smoothed picture's gradient.
    """
    picture, inner = aligned[reference], np.ones((TUNING.window_px,) * 2, np.uint8)
    # The border of what a picture shows would itself look like an edge.
    outer = np.ones((TUNING.window_px + 6,) * 2, np.uint8)
    usable = [cv2.erode(valid.view(np.uint8), outer, borderValue=0) for valid in is_valid]
    dx, dy = gradients_of(picture)
    xx, xy, yy = (cv2.blur(a * b, inner.shape) for a, b in ((dx, dx), (dx, dy), (dy, dy)))
    min_eigenvalues = ((xx + yy) / 2 - cv2.magnitude((xx - yy) / 2, xy)) * usable[reference]
    is_peak = min_eigenvalues == cv2.dilate(
        min_eigenvalues, np.ones((TUNING.spacing_px,) * 2, np.uint8)
    )
    rows, columns = nonzero(is_peak & (min_eigenvalues > TUNING.min_strength * gradient_noise**2))
    best = np.argsort(-min_eigenvalues[rows, columns])[: TUNING.max_corners]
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
                criteria=_CRITERIA,
                flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
                minEigThreshold=1e-7,
            )
            is_inside = cv2.remap(usable[index], found[None], None, cv2.INTER_NEAREST)[0]
            matches[index], is_found[index] = found, (status[:, 0] & is_inside) > 0

    tensors = np.array([[xx, xy], [xy, yy]])[:, :, rows, columns].transpose(2, 0, 1).astype(float)
    covariances = np.linalg.inv(tensors * TUNING.window_px**2 / (2 * noise**2))
    whitening = np.linalg.inv(np.linalg.cholesky(covariances + TUNING.min_sigma_px**2 * np.eye(2)))
    return FeatureTracks(pixels, matches.swapaxes(1, 2), is_found, whitening)
