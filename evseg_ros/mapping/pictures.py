"""Turns frames and event counts into pictures that can be matched: grey, smooth and undistorted."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.mapping.lens import Lens
from evseg_ros.mapping.quick import median, percentile
from evseg_ros.sensor.data import DAVIS346, Size

# The tangent of the widest ray that is mapped.
_WIDEST = 1.0
# A picture is dark if its white is less than this many times its noise.
_DARK_BELOW = 25
_LIT_BLUR_PX, _DARK_BLUR_PX, _EVENT_BLUR_PX = 0.9, 1.7, 1.3
# Even a picture without noise has aliasing. This is a share of white.
_LEAST_NOISE, _LEAST_ROOT_NOISE = 0.004, 0.0022
# This share of white is added before the root, which would otherwise blow up the darkest noise.
_PEDESTAL = 0.03
_EVENT_NOISE = 0.3
_NOISE_BLOCK = 8
# What is wider than this is the scene, and not a stripe of the sensor.
_STRIPE_PX = 6


class Pinhole:
    """An ideal camera with the lens's view and about as many pixels as a DAVIS346.

    `is_valid` marks its pixels that show the scene. `scale` is its focal length over the lens's.
    """

    def __init__(self, lens: Lens, is_blind: Array) -> None:
        self.lens = lens
        self.scale = min(1.0, float(np.sqrt(np.prod(DAVIS346) / is_blind.size)))
        focal_px = lens.focal_px * self.scale
        rays = lens.rays[lens.is_valid][:, :2].clip(-_WIDEST, _WIDEST) * focal_px
        low = rays.min(axis=0)
        self.size = Size(*(np.ptp(rays, axis=0).astype(int) + 1).tolist())
        self.matrix = np.array([[focal_px, 0, -low[0]], [0, focal_px, -low[1]], [0, 0, 1]])
        grid = np.dstack(np.meshgrid(*map(np.arange, self.size))).astype(np.float32)
        self._places = self.on_sensor(grid)
        self.is_valid = self.rectify((~is_blind).astype(np.float32)) > 0.99

    def on_sensor(self, pixels: Array) -> Array:
        """Converts (A, B, 2) of its pixels to the sensor's."""
        rays = (pixels - self.matrix[:2, 2]) / self.matrix[0, 0]
        return self.lens.pixels(np.insert(rays, 2, 1, 2).transpose(2, 0, 1).astype(np.float32))

    def rectify(self, image: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
        return cv2.remap(image, self._places, None, interpolation)


@dataclass(frozen=True)
class Denoiser:
    """How one camera's images are cleaned in one light.

    `noise` is a raw pixel's standard deviation, and `columns` the offset of each column. In good
    light the picture is the root of the pixels plus the `pedestal`, which shows black on black.
    """

    noise: float
    blur_px: float
    columns: Array | None = None
    pedestal: float = 0.0

    @classmethod
    def fit(cls, images: Sequence[Array]) -> "Denoiser":
        """The images are from along a scan, and of one kind."""
        if is_event_counts(images[0]):
            return cls(_EVENT_NOISE, _EVENT_BLUR_PX)
        middle = to_grey(images[len(images) // 2])
        white = percentile(middle[::6, ::6], 98) + 1
        noise = max(_noise_of(middle), _LEAST_NOISE * white)
        if white > _DARK_BELOW * noise:
            pedestal = _PEDESTAL * white
            noise = max(_noise_of(np.sqrt(middle + pedestal)), _LEAST_ROOT_NOISE * white**0.5)
            return cls(noise, _LIT_BLUR_PX, pedestal=pedestal)
        return cls(
            noise, _DARK_BLUR_PX, _column_offsets(np.mean(list(map(to_grey, images)), axis=0))
        )

    @property
    def is_dark(self) -> bool:
        return self.columns is not None

    def grey(self, image: Array) -> Array:
        """Float32, without the columns' offsets."""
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
    """From the finest diagonal detail, of which a scene has little in most places."""
    detail = np.diff(np.diff(grey[::2], axis=0), axis=1) / 2
    blocks = detail.shape[1] // _NOISE_BLOCK, detail.shape[0] // _NOISE_BLOCK
    power = cv2.resize(
        detail * detail, [max(count, 1) for count in blocks], interpolation=cv2.INTER_AREA
    )
    return float(np.sqrt(median(power)))


def _column_offsets(mean: Array) -> Array:
    """The sensor's fixed stripes do not move with the scene, and would match at a wrong depth."""
    detail = mean - cv2.GaussianBlur(mean, (0, 1), _STRIPE_PX)
    return np.asarray(np.median(detail, axis=0, keepdims=True), np.float32)
