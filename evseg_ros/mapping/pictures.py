"""Turns frames and event counts into pictures that can be matched: grey, smooth and undistorted."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.lens import Lens
from evseg_ros.mapping.quick import median, percentile
from evseg_ros.sensor.data import DAVIS346, Size


@dataclass(frozen=True)
class Tuning:
    """These numbers were chosen on simulated scans."""

    # A picture is dark if its white is less than this many times its noise.
    min_white_to_noise: float = 25
    # These are the standard deviations of the Gaussian blur for each kind of picture.
    lit_blur_px: float = 0.9
    dark_blur_px: float = 1.7
    event_blur_px: float = 1.3
    # Even a picture without noise has aliasing, so its noise counts as at least this share of
    # white. The second share applies after the square root has been taken.
    min_noise_share: float = 0.004
    min_root_noise_share: float = 0.0022
    # This share of white is added before the square root, which would amplify the darkest noise.
    pedestal_share: float = 0.03
    # The square root of a pixel's count of events has this standard deviation.
    event_noise: float = 0.3
    # A frame's noise is measured in blocks of this side.
    noise_block_px: int = 8
    # Detail that is wider than this belongs to the scene, and is not a stripe of the sensor.
    stripe_px: float = 6


TUNING = Tuning()
# A ray is mapped if the tangents of its angles to the axis, along x and y, are within this.
_MAX_TANGENT = 1.0


class Pinhole:
    """An ideal camera with the lens's view, and at most about as many pixels as a DAVIS346.

    `is_valid` marks its pixels that show the scene. `scale` is its focal length over the lens's.
    """

    def __init__(self, lens: Lens, is_blind: Array) -> None:
        self.lens = lens
        self.scale = min(1.0, float(np.sqrt(np.prod(DAVIS346) / is_blind.size)))
        focal_px = lens.focal_px * self.scale
        rays = lens.rays[lens.is_valid][:, :2].clip(-_MAX_TANGENT, _MAX_TANGENT) * focal_px
        low = rays.min(axis=0)
        self.size = Size(*(np.ptp(rays, axis=0).astype(int) + 1).tolist())
        self.matrix = np.array([[focal_px, 0, -low[0]], [0, focal_px, -low[1]], [0, 0, 1]])
        grid = np.dstack(np.meshgrid(*map(np.arange, self.size))).astype(np.float32)
        self._places = self.on_sensor(grid)
        self.is_valid = self.rectify((~is_blind).astype(np.float32)) > 0.99

    def on_sensor(self, pixels: Array) -> Array:
        """Converts (A, B, 2) pixels of the ideal camera to the sensor's pixels."""
        rays = (pixels - self.matrix[:2, 2]) / self.matrix[0, 0]
        return self.lens.pixels(np.insert(rays, 2, 1, 2).transpose(2, 0, 1).astype(np.float32))

    def rectify(self, image: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
        return cv2.remap(image, self._places, None, interpolation)


@dataclass(frozen=True)
class Denoiser:
    """Cleans one camera's images in one light.

    `noise` is a pixel's standard deviation before smoothing. In the dark, `columns` has the fixed
    offset of each column. In good light, the `pedestal` is added to each pixel and the square root
    is taken, which shows black things on a black table.
    """

    noise: float
    blur_px: float
    columns: Array | None = None
    pedestal: float = 0.0

    @classmethod
    def fit(cls, images: Sequence[Array]) -> "Denoiser":
        """Fits a denoiser to one scan's images, which must be all frames or all event counts."""
        if is_event_counts(images[0]):
            return cls(TUNING.event_noise, TUNING.event_blur_px)
        middle = to_grey(images[len(images) // 2])
        white = percentile(middle[::6, ::6], 98) + 1
        noise = max(_noise_of(middle), TUNING.min_noise_share * white)
        if white > TUNING.min_white_to_noise * noise:
            pedestal = TUNING.pedestal_share * white
            noise = max(
                _noise_of(np.sqrt(middle + pedestal)), TUNING.min_root_noise_share * white**0.5
            )
            return cls(noise, TUNING.lit_blur_px, pedestal=pedestal)
        return cls(
            noise, TUNING.dark_blur_px, _column_offsets(np.mean(list(map(to_grey, images)), axis=0))
        )

    @property
    def is_dark(self) -> bool:
        return self.columns is not None

    def grey(self, image: Array) -> Array:
        """Returns the image as float32 grey, with the square root taken or the offsets removed."""
        if self.pedestal:
            return cv2.sqrt(to_grey(image) + np.float32(self.pedestal))
        return to_grey(image) if self.columns is None else to_grey(image) - self.columns

    def smooth(self, grey: Array, pinhole: Pinhole) -> Array:
        sigma_px = self.blur_px / pinhole.scale
        side = 2 * round(2.5 * sigma_px) + 1
        return cv2.GaussianBlur(grey, (side, side), sigma_px)


def gradients_of(picture: Array) -> tuple[Array, Array]:
    """Returns the change of brightness for each pixel, along x and along y."""
    return cv2.Sobel(picture, -1, 1, 0, scale=1 / 8), cv2.Sobel(picture, -1, 0, 1, scale=1 / 8)


def is_event_counts(image: Array) -> bool:
    return bool(image.dtype == np.float32)


def to_grey(image: Array) -> Array:
    if is_event_counts(image):
        # An edge's count depends on its speed and direction, which the root evens out.
        return np.asarray(np.sqrt(image))
    grey: Array = image.astype(np.float32)
    return cv2.cvtColor(grey, cv2.COLOR_RGB2GRAY) if grey.ndim == 3 else grey


def _noise_of(grey: Array) -> float:
    """Estimates the noise from the finest diagonal detail, which most of a scene lacks."""
    detail = np.diff(np.diff(grey[::2], axis=0), axis=1) / 2
    blocks = detail.shape[1] // TUNING.noise_block_px, detail.shape[0] // TUNING.noise_block_px
    power = cv2.resize(
        detail * detail, [max(count, 1) for count in blocks], interpolation=cv2.INTER_AREA
    )
    return float(np.sqrt(median(power)))


def _column_offsets(mean: Array) -> Array:
    """Estimates the sensor's fixed stripes, which would otherwise match at a wrong depth."""
    detail = mean - cv2.GaussianBlur(mean, (0, 1), TUNING.stripe_px)
    return np.asarray(np.median(detail, axis=0, keepdims=True), np.float32)
