"""Computes digests of the pictures that a model was trained on, which its file carries.

A digest depends on a picture's content alone. It gives away no name or path, and it still matches
after a recording or a picture has been renamed.
"""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from evseg_ros.arrays import Array
from evseg_ros.inference.inputs import display_frame
from evseg_ros.sensor.data import Frame

# The digests have an entry of their own in the ONNX metadata, so that a robot need not parse them.
TRAINED_ON_KEY = "evseg_trained_on"

# A digest has 48 bits. With 30,000 training pictures and 100,000 evaluated frames, about one
# evaluation in 100,000 then finds a match by chance.
_DIGEST_BYTES = 6
_MAX_FRAME_SIDE = 640
_TAIL_BYTES = 1 << 16
# `evseg label` scales a frame's white to this value when it saves the frame as a picture.
_LABELLED_WHITE = 230


def picture_digest(path: Path) -> str:
    """Returns the digest of a picture file.

    A PNG that could be a labelled frame is hashed by its pixels, and any other file by its bytes.
    Only the end of a large file is read, because reading a whole training set could take minutes.
    """
    # A damaged picture is not reported here. The code that loads it for training does that.
    with (
        suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError),
        Image.open(path, formats=["PNG"]) as image,
    ):
        if max(image.size) <= _MAX_FRAME_SIDE:
            return _pixels_digest(np.asarray(image.convert("RGB")))
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - _TAIL_BYTES, 0))
        return _digest(b"%d " % size + file.read())


def frame_digest(frame: Frame) -> str | None:
    """Returns the digest of the picture that `evseg label` makes of this frame.

    A blank frame has none, because unrelated recordings would share it.
    """
    pixels = cv2.convertScaleAbs(display_frame(frame), alpha=_LABELLED_WHITE)
    if pixels.min() == pixels.max():
        return None
    return _pixels_digest(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels)


def join_digests(digests: frozenset[str]) -> str:
    return " ".join(sorted(digests))


def split_digests(text: str) -> frozenset[str]:
    return frozenset(re.findall(rf"\b[0-9a-f]{{{2 * _DIGEST_BYTES}}}\b", text))


def read_trained_on(model: Path) -> frozenset[str]:
    """Returns the digests in a valid ONNX file. A model that recorded nothing has none."""
    import onnx

    entries = onnx.load_from_string(model.read_bytes()).metadata_props
    return split_digests(
        next((entry.value for entry in entries if entry.key == TRAINED_ON_KEY), "")
    )


def _pixels_digest(rgb: Array) -> str:
    return _digest(rgb.tobytes())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).digest()[:_DIGEST_BYTES].hex()
