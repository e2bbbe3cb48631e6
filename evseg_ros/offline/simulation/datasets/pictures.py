"""Reads and writes labelled pictures. Rendered views and real photos share this layout.

rgb/<name>.jpg       the picture (or .png)
instance/<name>.png  0 for background, else the object's number
depth/<name>.png     optional, millimetres, at any resolution
valid/<name>.png     optional, 255 where the labels can be trusted
class/<name>.png     optional, 0 for background, else the class's number from 1
classes.txt          optional, the classes' names, one a line
labels.json          only where a model made the labels

The pictures of the ESD, LLE and DAVIS layouts are read too.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.files import (
    natural_order,
    read_image,
    read_labels,
    read_rgb,
    whole_file,
    write_image,
)
from evseg_ros.sensor.data import DAVIS346

CLASSES_NAME, LABELS_NAME = "classes.txt", "labels.json"

_DEPTH_SHRINK = 4
_LLE_PICTURES = "Normallight_Images"
# DAVIS's annotations give this value to pixels that nobody could decide.
_VOID = 255


@dataclass(frozen=True)
class Picture:
    """A picture with its labels.

    `rgb` is (H, W, 3) uint8 sRGB. `instances` and `classes` are (H, W) integers, and the (H, W)
    mask `valid` marks where they can be trusted. `depth_m` may have a lower resolution.
    """

    rgb: Array
    instances: Array
    depth_m: Array | None = None
    valid: Array | None = None
    classes: Array | None = None


def pictures_in(folder: Path) -> list[Path]:
    suffixes = {".jpg", ".jpeg", ".png"}
    paths = (path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)
    return sorted(paths, key=natural_order)


def lle_lists(folder: Path) -> Path:
    """Returns the folder that holds an LLE data set's split files.

    LLE-VOS has them at its top, and LLE-DAVIS has them where DAVIS does.
    """
    places = (folder / name for name in (".", "ImageSets/2017", "ImageSets"))
    return next(
        (p for p in places if any(p.glob("val*.txt")) or (p / "train.txt").exists()), folder
    )


def find_pictures(folder: Path) -> list[Path]:
    """Returns the files under `rgb/`, those of ESD's conditions, or LLE's lit training pictures."""
    if (folder / _LLE_PICTURES).is_dir():
        names = read_split(lle_lists(folder) / "train.txt")
        places = [folder / _LLE_PICTURES / name for name in names]
        paths = [
            path for place in places for path in pictures_in(place) if _annotation(path).exists()
        ]
    else:
        patterns = "rgb", "RGB/images", "*/RGB/images", "*/*/RGB/images"
        places = sorted(place for pattern in patterns for place in folder.glob(pattern))
        paths = [path for place in places for path in sorted(pictures_in(place))]
    if not paths:
        raise EvsegError(
            f"{folder}: no pictures under rgb/, nor under RGB/images/ (ESD), nor annotated ones "
            f"under {_LLE_PICTURES}/<a sequence of train.txt>/ (LLE)"
        )
    return paths


def read_split(path: Path) -> list[str]:
    """Returns the names in a text file that has one name on each line."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise EvsegError(f"{path}: expected UTF-8 text, with a name a line ({error})") from error
    return [line.strip() for line in lines if line.strip()]


def read_classes(folder: Path) -> list[str]:
    return read_split(folder / CLASSES_NAME) if (folder / CLASSES_NAME).exists() else []


def write_classes(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with whole_file(folder / CLASSES_NAME) as partial:
        partial.write_text("".join(f"{name}\n" for name in names), "utf-8")


def is_model_labelled(folder: Path) -> bool:
    return (folder / LABELS_NAME).exists()


def read_annotation(path: Path) -> tuple[Array, Array | None]:
    """Reads an annotation in DAVIS's format, and returns its ids and the mask of valid pixels.

    The value 255 marks undecided pixels, unless it is the only object. The mask is None if all
    pixels are valid.
    """
    labels = read_labels(path)
    is_void = labels == _VOID
    if is_void.any() and labels[~is_void].any():
        return labels * ~is_void, ~is_void
    return labels, None


def _annotation(frame: Path) -> Path:
    roots = [folder for folder in frame.parents if folder.name in (_LLE_PICTURES, "JPEGImages")]
    return roots[0].with_name("Annotations") / frame.relative_to(roots[0]).with_suffix(".png")


def read_picture(rgb_path: Path) -> Picture:
    kinds = "instance", "depth", "valid", "class"
    instance, depth, valid, classes = (
        rgb_path.parent.parent / kind / f"{rgb_path.stem}.png" for kind in kinds
    )
    if rgb_path.parent.name == "rgb":
        picture = Picture(
            read_rgb(rgb_path),
            read_labels(instance, any_ids=True),
            read_image(depth).astype(np.float32) / 1000 if depth.exists() else None,
            read_image(valid, cv2.IMREAD_GRAYSCALE) == 255 if valid.exists() else None,
            read_labels(classes) if classes.exists() else None,
        )
    elif rgb_path.parent.match("RGB/images"):
        instance = instance.parents[1] / "masks" / instance.name
        picture = Picture(read_rgb(rgb_path), read_labels(instance, any_ids=True))
    else:
        instances, is_valid = read_annotation(instance := _annotation(rgb_path))
        picture = Picture(read_rgb(rgb_path), instances, valid=is_valid)
    labels = {instance: picture.instances, valid: picture.valid, classes: picture.classes}
    for path, layer in labels.items():
        if layer is not None and layer.shape != picture.rgb.shape[:2]:
            raise EvsegError(f"{path}: must be of the same size as {rgb_path.name}")
    return picture


def write_picture(folder: Path, name: str, picture: Picture) -> None:
    layers = {f"instance/{name}.png": picture.instances}
    if picture.depth_m is not None:
        depth_m = picture.depth_m[::_DEPTH_SHRINK, ::_DEPTH_SHRINK]
        layers[f"depth/{name}.png"] = (depth_m * 1000).astype(np.uint16)
    if picture.classes is not None:
        layers[f"class/{name}.png"] = picture.classes
    # The picture is written last, because that file makes the sample count as present.
    layers[f"rgb/{name}.jpg"] = cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2BGR)
    for relative, layer in layers.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        write_image(folder / relative, layer)


def fit_to_sensor(image: Array, interpolation: int) -> Array:
    """Crops the image's middle to the sensor's proportions, and resizes it to the sensor's size."""
    height, width = image.shape[:2]
    scale = min(width / DAVIS346.width, height / DAVIS346.height)
    left, top = (
        round((side - scale * goal) / 2)
        for side, goal in zip((width, height), DAVIS346, strict=True)
    )
    return cv2.resize(
        image[top : height - top, left : width - left], DAVIS346, interpolation=interpolation
    )
