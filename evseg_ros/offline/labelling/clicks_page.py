"""Writes the page on which a user marks objects with the mouse, and saves a clicks file."""

import base64
import hashlib
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2

from evseg_ros.errors import EvsegError
from evseg_ros.offline.labelling.frame_selection import SelectedFrame
from evseg_ros.offline.labelling.hints import MAX_ID, MAX_OBJECTS, Hint, Hints, class_names
from evseg_ros.offline.simulation.datasets.pictures import read_classes
from evseg_ros.output.overlay import colour_of
from evseg_ros.output.page import write_page

_PAGE = "clicks.html"
# The template has this among its first bytes, which tells our page from a user's own file.
_SIGNATURE = b'<meta name="generator" content="evseg label">'
_HEAD_BYTES = 512


@dataclass(frozen=True)
class Preview:
    """The pictures of one recording, and the hints that they start with, by picture index."""

    name: str
    path: Path
    frames: Sequence[SelectedFrame]
    hints: Mapping[int, Hints]


def check_page_replaceable(folder: Path) -> None:
    """Refuses to replace a user's own file. Our page holds none of the user's work."""
    if not (path := folder / _PAGE).exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if _SIGNATURE in file.read(_HEAD_BYTES):
                return
    raise EvsegError(
        f"{path} is in the way, and evseg label did not write it: move it, or choose another --out"
    )


def write_clicks_page(folder: Path, previews: Sequence[Preview], flags: Sequence[str]) -> Path:
    """Returns the page's path. `flags` make `evseg label` take these same pictures again."""
    recordings = [_describe(preview) for preview in previews]
    pictures = [[_embedded_png(frame) for frame in preview.frames] for preview in previews]
    # The browser keeps a draft under this key, so it must differ for other pictures or marks.
    digest = hashlib.sha256(json.dumps([str(folder.resolve()), recordings, pictures]).encode())
    data = {
        "recordings": recordings,
        "flags": shlex.join(flags),
        "knownClasses": read_classes(folder),
        "colours": [_css_colour(object_id) for object_id in range(MAX_ID + 1)],
        "maxObjects": MAX_OBJECTS,
        "draftKey": f"evseg label {digest.hexdigest()}",
    }
    write_page(folder / _PAGE, "clicks.html", data=data, pictures=pictures)
    return folder / _PAGE


def _describe(preview: Preview) -> dict[str, Any]:
    height, width = preview.frames[0].rgb.shape[:2]
    classes = class_names(preview.hints)
    objects: dict[int, dict[str, Any]] = {}
    for index, hints in preview.hints.items():
        for object_id, hint in hints.items():
            entry = {"className": classes.get(object_id, ""), "marks": {}}
            objects.setdefault(object_id, entry)["marks"][index] = _marks(hint)
    return {
        "name": preview.name,
        "argument": shlex.quote(str(preview.path)),
        "width": width,
        "height": height,
        "pictures": [frame.name for frame in preview.frames],
        "objects": objects,
    }


def _marks(hint: Hint) -> dict[str, Any]:
    return {
        "box": hint.box,
        "at": [(u, v) for u, v, is_on in hint.clicks if is_on],
        "not_at": [(u, v) for u, v, is_on in hint.clicks if not is_on],
    }


def _embedded_png(frame: SelectedFrame) -> str:
    """Returns the picture in base 64. JPEG would smear the edges that a user zooms in on."""
    is_grey = (frame.rgb == frame.rgb[..., :1]).all()
    pixels = frame.rgb[..., 0] if is_grey else frame.rgb[..., ::-1]
    return base64.b64encode(cv2.imencode(".png", pixels)[1].tobytes()).decode()


def _css_colour(object_id: int) -> str:
    """Returns the colour that the object will have on the contact sheet."""
    return "#" + bytes(int(part) for part in reversed(colour_of(object_id))).hex()
