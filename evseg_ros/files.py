"""Reads and writes pictures, and writes files so that they are either complete or absent."""

import re
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError

_PARTIAL = ".partial"
_MAX_LABELS_SIDE = 4096
_MAX_COLOURS = 64


def partial_name(path: Path) -> Path:
    """Returns the hidden name under which `path` is written until it is complete."""
    return path.with_name(f"{_PARTIAL}.{path.name}")


def is_partial(path: Path) -> bool:
    """Says whether this is the name of a half-written file, or of something in such a folder."""
    return any(part.startswith(f"{_PARTIAL}.") or part.endswith(_PARTIAL) for part in path.parts)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write to, which is renamed to `path` only on success."""
    partial = partial_name(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Does for a folder what `whole_file` does for a file.

    The yielded path has the same final name as `path`, and the caller must create it.
    """
    hidden = partial_name(path)
    shutil.rmtree(hidden, ignore_errors=True)
    hidden.mkdir(parents=True)
    try:
        yield hidden / path.name
        (hidden / path.name).replace(path)
    finally:
        shutil.rmtree(hidden)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delays Ctrl-C until the block ends, so that files that belong together are all written."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if received:
        signal.raise_signal(signal.SIGINT)


def natural_order(name: object) -> list[str | int]:
    """Returns a sort key that compares numbers by value, so that 2 comes before 10."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def write_image(path: Path, image: Array) -> None:
    """Writes grey or BGR pixels in the format that the suffix names."""
    write_encoded_image(path, cv2.imencode(path.suffix, image)[1].tobytes())


def encode_labels(labels: Array) -> bytes:
    """Encodes an (H, W) image of ids as a PNG."""
    options: list[int] = []
    # Ids come in long runs, which compress faster without PNG's row filter. Older versions of
    # OpenCV have no option to turn it off.
    if hasattr(cv2, "IMWRITE_PNG_FILTER"):
        unfiltered = cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE
        options = [cv2.IMWRITE_PNG_COMPRESSION, 1, *unfiltered]
    return cv2.imencode(".png", labels, options)[1].tobytes()


def write_encoded_image(path: Path, encoded: bytes) -> None:
    # `whole_file` is not used, because its leftover would keep the real suffix, and so could be
    # taken for one of the folder's pictures.
    partial = path.with_suffix(_PARTIAL)
    partial.write_bytes(encoded)
    partial.replace(path)


def read_image(path: Path, flags: int = cv2.IMREAD_UNCHANGED) -> Array:
    image = cv2.imread(str(path), flags) if path.is_file() else None
    if image is None:
        raise EvsegError(f"{path}: missing, or not a readable picture")
    return image


def read_rgb(path: Path) -> Array:
    return cv2.cvtColor(read_image(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def read_labels(path: Path, *, any_ids: bool = False) -> Array:
    """Reads an (H, W) image of ids from a grey or indexed PNG.

    With `any_ids`, the file may also have one colour for each object, on black. Pillow reads it,
    because OpenCV would turn the indices into colours.
    """
    try:
        with Image.open(path, formats=["PNG"]) as image:
            if max(image.size) > _MAX_LABELS_SIDE:
                raise EvsegError(f"{path}: over {_MAX_LABELS_SIDE} pixels a side")
            values = np.asarray(image)
            if image.mode.startswith("I") or (
                image.mode == "L" and "transparency" not in image.info
            ):
                return values
            red, green, blue, alpha = np.asarray(image.convert("RGBA")).transpose(2, 0, 1)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise EvsegError(f"{path}: missing, or not a readable PNG") from error
    is_opaque = alpha >= 128
    if ((red == green) & (red == blue))[is_opaque].all():
        return np.asarray(red * is_opaque)
    if image.mode == "P":
        return np.asarray(values * is_opaque)
    if any_ids:
        codes = (red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue) * is_opaque
        colours = np.union1d(codes, 0)
        if len(colours) > _MAX_COLOURS:
            raise EvsegError(f"{path}: has {len(colours)} colours; are its edges smoothed?")
        return np.asarray(colours.searchsorted(codes), np.uint8)
    raise EvsegError(f"{path}: its colours could stand for any ids; save it as grey or indexed")
