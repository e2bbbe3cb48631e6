"""Decodes the pixels of a `sensor_msgs/Image` or `CompressedImage`."""

import io
import re
import warnings
from typing import Any

import cv2
import numpy as np
from PIL import Image

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import sensor_size

_ENCODING = re.compile(r"(mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)")
_SYNONYMS = {"8UC1": "mono8", "16UC1": "mono16", "8UC3": "bgr8", "16UC3": "bgr16"}
# OpenCV names a Bayer pattern by its second row and column, and ROS names it by its first.
_BAYER_PATTERNS = {
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}


def decode_pixels(message: Any) -> Array:
    """Returns an image message's pixels, as (H, W) grey or (H, W, 3) RGB, of 8 or 16 bits.

    The library `rosbags-image` is not used, because it misreads padded rows.
    """
    if hasattr(message, "format"):
        return _decompress(message.format, message.data)
    match = _ENCODING.fullmatch(_SYNONYMS.get(message.encoding, message.encoding))
    if not match:
        raise EvsegError(
            f"image encoding {message.encoding!r} is not mono, rgb(a), bgr(a) or Bayer "
            "of 8 or 16 bits"
        )
    layout, depth = match[1], int(match[2]) // 8
    channels = len(layout) if layout[:3] in ("rgb", "bgr") else 1
    size = sensor_size(message.width, message.height)
    if (
        message.step < size.width * channels * depth
        or len(message.data) != message.step * size.height
    ):
        raise EvsegError(
            f"a {size} {message.encoding} image cannot have {len(message.data)} bytes "
            f"in rows of {message.step}"
        )
    dtype = f"{'>' if message.is_bigendian else '<'}u{depth}"
    strides = message.step, channels * depth, depth
    pixels: Array = np.ndarray((*size.shape, channels), dtype, message.data, strides=strides)
    if channels == 1:
        return _demosaiced(pixels[..., 0], layout)
    return pixels[..., :3] if layout.startswith("rgb") else pixels[..., 2::-1]


def _demosaiced(pixels: Array, layout: str) -> Array:
    if layout not in _BAYER_PATTERNS or min(pixels.shape) < 3:
        return pixels
    return cv2.cvtColor(pixels.astype(pixels.dtype.newbyteorder("=")), _BAYER_PATTERNS[layout])


def _decompress(description: str, data: Array) -> Array:
    """Decodes a JPEG or PNG image.

    `description` is image_transport's `format` field, such as "rgb8; jpeg compressed bgr8" or just
    "jpeg".
    """
    try:
        # Only the header is read here, so that a huge picture is refused before it takes memory.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            sensor_size(*Image.open(io.BytesIO(data.tobytes()), formats=["JPEG", "PNG"]).size)
        pixels: Array | None = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, cv2.error):
        pixels = None
    if pixels is None:
        raise EvsegError(f"a compressed image of format {description[:40]!r} is no JPEG or PNG")
    if pixels.ndim == 2:
        return _demosaiced(pixels, description[: len("bayer_rggb")])
    return pixels[..., :3] if "compressed rgb" in description else pixels[..., 2::-1]
