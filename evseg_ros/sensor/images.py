"""Decodes the pixels of a `sensor_msgs/Image`."""

import re
from typing import Any

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import sensor_size

_ENCODING = re.compile(r"(mono|rgba?|bgra?)(8|16)")
_SYNONYMS = {"8UC1": "mono8", "16UC1": "mono16", "8UC3": "bgr8", "16UC3": "bgr16"}


def decode_pixels(message: Any) -> Array:
    """(H, W) or RGB (H, W, 3), of 8 or 16 bits. `rosbags-image` would misread padded rows."""
    match = _ENCODING.fullmatch(_SYNONYMS.get(message.encoding, message.encoding))
    if not match:
        raise EvsegError(
            f"image encoding {message.encoding!r} is not mono, rgb(a) or bgr(a) of 8 or 16 bits"
        )
    layout, depth = match[1], int(match[2]) // 8
    channels = 1 if layout == "mono" else len(layout)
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
    if layout == "mono":
        return pixels[..., 0]
    return pixels[..., :3] if layout.startswith("rgb") else pixels[..., 2::-1]
