"""Labelled pictures on disk. Rendered views and real photos share this layout.

rgb/<name>.jpg       the picture (or .png)
instance/<name>.png  0 for background, else the object's number
depth/<name>.png     optional, millimetres, at any resolution
valid/<name>.png     optional, 255 where the labels can be trusted
class/<name>.png     optional, 0 for background, else the class's number from 1
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.files import read_image, read_rgb, write_image

_DEPTH_SHRINK = 4


@dataclass(frozen=True)
class Picture:
    """`rgb` is (H, W, 3) uint8 sRGB, `instances` and `classes` (H, W) ints, `valid` bool."""

    rgb: Array
    instances: Array
    depth_m: Array | None = None
    valid: Array | None = None
    classes: Array | None = None


def find_pictures(folder: Path) -> list[Path]:
    """The files under `rgb/`."""
    suffixes = {".jpg", ".jpeg", ".png"}
    paths = sorted(path for path in (folder / "rgb").glob("*") if path.suffix.lower() in suffixes)
    if not paths:
        raise EvsegError(f"{folder}: no pictures under rgb/")
    return paths


def read_picture(rgb_path: Path) -> Picture:
    instance, depth, valid, classes = (
        rgb_path.parent.parent / kind / f"{rgb_path.stem}.png"
        for kind in ("instance", "depth", "valid", "class")
    )
    picture = Picture(
        read_rgb(rgb_path),
        read_image(instance),
        read_image(depth).astype(np.float32) / 1000 if depth.exists() else None,
        read_image(valid, cv2.IMREAD_GRAYSCALE) == 255 if valid.exists() else None,
        read_image(classes) if classes.exists() else None,
    )
    labels = {instance: picture.instances, valid: picture.valid, classes: picture.classes}
    for path, layer in labels.items():
        if layer is not None and layer.shape != picture.rgb.shape[:2]:
            raise EvsegError(f"{path}: must be a grey picture of the same size as {rgb_path.name}")
    return picture


def write_picture(folder: Path, name: str, picture: Picture) -> None:
    layers = {f"instance/{name}.png": picture.instances}
    if picture.depth_m is not None:
        depth_m = picture.depth_m[::_DEPTH_SHRINK, ::_DEPTH_SHRINK]
        layers[f"depth/{name}.png"] = (depth_m * 1000).astype(np.uint16)
    # Last, because it is this file that makes the picture count as present.
    layers[f"rgb/{name}.jpg"] = cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2BGR)
    for relative, layer in layers.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        write_image(folder / relative, layer)
