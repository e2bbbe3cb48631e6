"""Reads hints, which are what a user or the segmenter says about the objects in a picture."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.files import read_labels
from evseg_ros.pipeline import Result
from evseg_ros.sensor.data import Size
from evseg_ros.settings_file import line_of, read_yaml

# An indexed PNG cannot hold a higher id.
MAX_ID = 255
# SAM's time and memory grow with each object of a recording.
MAX_OBJECTS = 50

_Point = tuple[float, float]
_Points = Annotated[
    list[_Point],
    BeforeValidator(
        lambda v: [v] if isinstance(v, list) and v and not isinstance(v[0], list) else v
    ),
]


@dataclass(frozen=True)
class Hint:
    """A hint about one object. Each click has u, v and whether the object is at that point."""

    clicks: tuple[tuple[float, float, bool], ...] = ()
    box: tuple[float, float, float, float] | None = None
    mask: Array | None = None
    class_name: str = ""

    def check(self, size: Size) -> None:
        if self.mask is not None and self.mask.shape != size.shape:
            raise EvsegError(f"the mask is {Size(*self.mask.shape[::-1])}, but the frame is {size}")
        for u, v, *_ in (*self.clicks, *np.reshape(self.box or (), (-1, 2))):
            if not (0 <= u <= size.width and 0 <= v <= size.height):
                raise EvsegError(f"({u:g}, {v:g}) is outside the {size} frame")


# This maps each object's id to its hint.
Hints = dict[int, Hint]


class _ClickedObject(BaseModel, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True):
    at: _Points = []
    not_at: _Points = []
    box: tuple[float, float, float, float] | None = None
    class_name: str = Field(default="", alias="class", pattern=r"^[^\r\n]*$")


_Entry = Annotated[
    _ClickedObject, BeforeValidator(lambda v: {"at": v} if isinstance(v, list) else v)
]
_FILE = TypeAdapter(dict[Any, dict[Annotated[int, Field(ge=1, le=MAX_ID)], _Entry]])


def read_clicks(path: Path) -> dict[str, Hints]:
    """Returns the hints of a clicks file, by the name of their picture or recording."""
    try:
        document = _FILE.validate_python(read_yaml(path))
    except ValidationError as error:
        problem = error.errors()[0]
        raise EvsegError(
            f"{line_of(path, problem['loc'])}: {problem['msg']}; "
            "under a picture's name, expected lines such as `1: [120, 80]`"
        ) from error
    clicks: dict[str, Hints] = {}
    for name, objects in document.items():
        for object_id, entry in objects.items():
            left, top, right, bottom = entry.box or (0, 0, 1, 1)
            if not (entry.at or entry.box) or right <= left or bottom <= top:
                raise EvsegError(
                    f"{line_of(path, (name, object_id))}: needs `at: [u, v]`, or "
                    "`box: [left, top, right, bottom]`"
                )
            points = *((*p, True) for p in entry.at), *((*p, False) for p in entry.not_at)
            hint = Hint(points, entry.box, class_name=entry.class_name.strip())
            clicks.setdefault(str(name), {})[object_id] = hint
    return clicks


def read_masks(paths: Collection[Path]) -> dict[str, Hints]:
    """Returns the hints of mask files, by each file's name without its suffix."""
    masks = {}
    for path in paths:
        labels = read_labels(path, any_ids=True)
        ids = [object_id for object_id in np.unique(labels).tolist() if object_id]
        if not ids or ids[-1] > MAX_ID:
            raise EvsegError(f"{path}: mark each object with a value from 1 to {MAX_ID}")
        masks[path.stem] = {object_id: Hint(mask=labels == object_id) for object_id in ids}
    return masks


def proposed(result: Result) -> Hints:
    """Returns a box and a point for each object, so that SAM draws the outline itself."""
    hints = {}
    for detected in result.objects:
        left, top, width, height = detected.outline.box
        box = left, top, left + width - 1, top + height - 1
        hints[(detected.id - 1) % MAX_ID + 1] = Hint(((*detected.outline.grasp.point, True),), box)
    return hints


def class_names(hints: Mapping[int, Hints]) -> dict[int, str]:
    names: dict[int, str] = {}
    for object_id, hint in (pair for picture in hints.values() for pair in picture.items()):
        if hint.class_name and names.setdefault(object_id, hint.class_name) != hint.class_name:
            raise EvsegError(f"object {object_id} is both {names[object_id]} and {hint.class_name}")
    return names
