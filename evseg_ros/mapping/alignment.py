"""Aligns keyframes with the reference keyframe, on a level plane through the objects."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.cameras import VELOCITY, Cameras, PosedViews
from evseg_ros.mapping.keyframes import Exposure, Keyframe, Trajectory
from evseg_ros.mapping.pictures import Denoiser, Pinhole

# The table must lie between these distances below the camera.
_NEAREST_M, _FURTHEST_M = 0.15, 3.0
# The rough height is searched on this many planes, in pictures that are shrunk by this factor.
_COARSE_PLANES, _COARSE_FACTOR = 32, 4
_BLANK = -1e12
_WARP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class AlignedPictures(NamedTuple):
    """K pictures, warped to how the reference camera would see them if the scene were flat."""

    pictures: list[Array]
    is_valid: list[Array]


def align(pictures: Sequence[Array], homographies: Array, pinhole: Pinhole) -> AlignedPictures:
    """Warps the pictures, and scales their brightness to that of the middle one."""
    # Invalid pixels are made so negative that any interpolation with them is negative too.
    blank = np.where(pinhole.is_valid, 0, _BLANK).astype(np.float32)
    warped: list[Array] = [
        cv2.warpPerspective(
            picture + blank, homography, pinhole.size, None, _WARP, borderValue=_BLANK
        )
        for picture, homography in zip(pictures, homographies, strict=True)
    ]
    is_valid = [picture > _BLANK / 1e6 for picture in warped]
    weights = np.logical_and.reduce(is_valid).ravel().astype(np.float32)
    weights /= max(np.count_nonzero(weights), 1)
    means = [float(picture.ravel() @ weights) + 1e-6 for picture in warped]
    for picture, mean in zip(warped, means, strict=True):
        cv2.threshold(picture, 0, 0, cv2.THRESH_TOZERO, picture)
        picture *= means[len(means) // 2] / mean
    return AlignedPictures(warped, is_valid)


def rough_height(
    pictures: Sequence[Array],
    views: PosedViews,
    reference: int,
    pixel_weights: Array,
    pinhole: Pinhole,
) -> float:
    """Returns the height of the level plane on which the pictures match best.

    `pixel_weights` says how much each pixel counts. The pictures are shrunk, which makes the search
    quick and insensitive to the rig's errors.
    """
    size = tuple(side // _COARSE_FACTOR for side in pinhole.size)
    grow = np.diag([_COARSE_FACTOR, _COARSE_FACTOR, 1.0])
    grow[:2, 2] = (_COARSE_FACTOR - 1) / 2

    def shrunk(image: Array) -> Array:
        whole = image[: size[1] * _COARSE_FACTOR, : size[0] * _COARSE_FACTOR]
        return cv2.resize(whole, size, interpolation=cv2.INTER_AREA)

    # Invalid pixels become NaN, which spreads to all that is computed from them.
    blank = np.where(shrunk(pinhole.is_valid.astype(np.float32)) > 0.99, 0, np.nan).astype("f4")
    weights, template = shrunk(pixel_weights), shrunk(pictures[reference]) + blank
    others = {0, reference // 2, (reference + len(pictures)) // 2, len(pictures) - 1} - {reference}
    heights = views.origin[2] - 1 / np.linspace(1 / _FURTHEST_M, 1 / _NEAREST_M, _COARSE_PLANES)
    homographies = np.linalg.inv(grow) @ np.array([views.through_plane(z) for z in heights]) @ grow
    (costs, seen), brightness = np.zeros((2, len(heights))), np.nanmean(template)
    for index in others:
        picture = shrunk(pictures[index]) + blank
        picture *= brightness / (np.nanmean(picture) + 1e-6)
        warped = [
            cv2.warpPerspective(picture, homography, size, flags=_WARP, borderValue=np.nan)
            for homography in homographies[:, index]
        ]
        residuals = np.abs(warped - template).reshape(len(heights), -1)
        seen += (residuals >= 0).astype(np.float32) @ weights.ravel()
        costs += np.fmax(residuals, 0) @ weights.ravel()
    # A plane so near that the pictures hardly overlap must not win for lack of evidence.
    return float(heights[(costs / (seen + 1e-6) * (2 - seen / (seen.max() + 1e-6))).argmin()])


def average_burst(
    keyframe: Keyframe, trajectory: Trajectory, height: float, denoiser: Denoiser, pinhole: Pinhole
) -> Array:
    """Averages a keyframe's burst of frames, in the sensor's pixels.

    The frames are aligned on the plane at `height`. The lens's distortion is ignored, as they lie
    only a few pixels apart.
    """
    stamps_ns = np.array([exposure.stamp_ns for exposure in keyframe.burst])
    middle = stamps_ns.tolist().index(keyframe.exposure.stamp_ns)
    matrix = np.reshape(pinhole.lens.calibration.matrix, (3, 3)).astype(float)
    cameras = Cameras(trajectory, stamps_ns, middle, matrix)
    total = denoiser.grey(keyframe.exposure.image)
    for index, homography in enumerate(cameras.views(cameras.no_errors).through_plane(height)):
        if index != middle:
            grey = denoiser.grey(keyframe.burst[index].image)
            total += cv2.warpPerspective(
                grey, homography, grey.shape[::-1], None, _WARP, cv2.BORDER_REPLICATE
            )
    return total / np.float32(len(stamps_ns))


def align_labels(
    labels: Exposure, cameras: Cameras, errors: Array, height: float, pinhole: Pinhole
) -> Array:
    """Warps masks to the reference picture, on the plane at `height`.

    Masks describe a window's end, which need not be the time at which its frame was exposed.
    """
    stamps_ns = np.array([cameras.stamps_ns[cameras.reference], labels.stamp_ns])
    pair = Cameras(cameras.trajectory, stamps_ns, 0, cameras.matrix)
    pair_errors = pair.no_errors
    pair_errors[: VELOCITY.start] = errors[: VELOCITY.start]
    homography = pair.views(pair_errors).through_plane(height)[1]
    rectified = pinhole.rectify(labels.image, cv2.INTER_NEAREST)
    return cv2.warpPerspective(
        rectified, homography, pinhole.size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    )
