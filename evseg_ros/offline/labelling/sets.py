"""Writes a training set that users can look over and correct."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.files import uninterrupted, whole_file, write_image
from evseg_ros.offline.labelling.frame_selection import SelectedFrame
from evseg_ros.offline.labelling.hints import MAX_ID
from evseg_ros.offline.simulation.datasets.label_origins import MARK, note_origin, read_origins
from evseg_ros.offline.simulation.datasets.pictures import read_classes, write_classes
from evseg_ros.output.overlay import colour_of, write_on

_LAYERS = "rgb", "instance", "class"
_SHEET_COLUMNS = 4
_TILE_WIDTH = 346
_PALETTE = np.array([(0, 0, 0)] + [colour_of(n)[::-1] for n in range(1, MAX_ID + 1)], np.uint8)


def files_of(folder: Path, recording: str) -> list[Path]:
    """Returns the recording's files in the set, with its pictures before its labels."""
    return [
        path
        for layer in _LAYERS
        for path in (folder / layer).glob("*.png")
        if re.fullmatch(rf"{re.escape(recording)}_-?\d+", path.stem)
    ]


def check_replaceable(
    folder: Path, recording: str, inputs: Sequence[Path], *, overwrite: bool
) -> None:
    """Refuses unless labelling this recording would lose only labels that evseg made of it."""
    sheet = folder / "contact" / f"{recording}.png"
    if not (files := files_of(folder, recording) + [sheet] * sheet.exists()):
        return
    if recording not in read_origins(folder):
        raise EvsegError(
            f"{files[0]} is in the way, and evseg label did not write it: rename the recording, "
            "or choose another --out"
        )
    if not overwrite:
        raise EvsegError(
            f"{folder} already has labels of {recording}; --overwrite replaces them, "
            "and any corrections"
        )
    if clashes := {path.resolve() for path in inputs} & {file.resolve() for file in files}:
        raise EvsegError(f"{min(clashes)} is an input, and would be replaced: copy it elsewhere")


def write_preview(folder: Path, frames: Sequence[SelectedFrame]) -> None:
    """Writes the frames as pictures. Existing ones stay, as someone may have painted on them."""
    (folder / "preview").mkdir(parents=True, exist_ok=True)
    for frame in frames:
        if not (path := folder / "preview" / f"{frame.name}.png").exists():
            write_image(path, frame.rgb[..., ::-1])


def write_labelled(
    folder: Path,
    recording: str,
    frames: Sequence[SelectedFrame],
    labels: Sequence[Array],
    classes: Mapping[int, str],
    origin: Mapping[str, str],
) -> Path:
    """Replaces the folder's labels of that recording, and returns the contact sheet's path."""
    note_origin(folder, recording, origin)
    names = list(dict.fromkeys([*read_classes(folder), *classes.values()]))
    class_of_id = np.zeros(MAX_ID + 1, np.uint16)
    for object_id, name in classes.items():
        class_of_id[object_id] = names.index(name) + 1
    if classes:
        write_classes(folder, names)
    with tempfile.TemporaryDirectory(prefix=".partial.", dir=folder) as scratch:
        for frame, ids in zip(frames, labels, strict=True):
            rgb, instance, class_path = (
                Path(scratch, layer, f"{frame.name}.png") for layer in _LAYERS
            )
            _write_indexed(instance, ids)
            if classes:
                _write_indexed(class_path, class_of_id.take(ids))
            rgb.parent.mkdir(exist_ok=True)
            write_image(rgb, frame.rgb[..., ::-1])
        with uninterrupted():
            for path in files_of(folder, recording):
                path.unlink()
            # The pictures come last, because those files make a sample count as present.
            for path in reversed(files_of(Path(scratch), recording)):
                (folder / path.parent.name).mkdir(exist_ok=True)
                path.replace(folder / path.relative_to(scratch))
    sheet = folder / "contact" / f"{recording}.png"
    sheet.parent.mkdir(exist_ok=True)
    write_image(sheet, _contact_sheet(frames, labels, classes))
    return sheet


def _write_indexed(path: Path, ids: Array) -> None:
    """Writes ids as an indexed PNG, in which each id has a colour that a paint program shows."""
    picture, notes = Image.fromarray(ids.astype(np.uint8)), PngImagePlugin.PngInfo()
    picture.putpalette(_PALETTE.tobytes())
    notes.add_text("Description", MARK)
    path.parent.mkdir(exist_ok=True)
    with whole_file(path) as partial:
        picture.save(partial, pnginfo=notes)


def _contact_sheet(
    frames: Sequence[SelectedFrame], labels: Sequence[Array], classes: Mapping[int, str]
) -> Array:
    tiles = []
    for frame, ids in zip(frames, labels, strict=True):
        size = _TILE_WIDTH, round(_TILE_WIDTH * ids.shape[0] / ids.shape[1])
        tile = cv2.resize(frame.rgb[..., ::-1], size, interpolation=cv2.INTER_AREA)
        ids = cv2.resize(ids, size, interpolation=cv2.INTER_NEAREST_EXACT)
        tile[ids > 0] = (
            tile[ids > 0] // 2 + _PALETTE[:, ::-1].take(ids[ids > 0].astype(int), axis=0) // 2
        )
        for object_id in filter(None, np.unique(ids).tolist()):
            v, u = np.median(np.argwhere(ids == object_id), axis=0).astype(int).tolist()
            write_on(tile, f"{object_id} {classes.get(object_id, '')}", (u - 4, v + 4))
        tile = np.pad(tile, ((20, 2), (2, 2), (0, 0)))
        write_on(tile, f"{frame.name.rpartition('_')[2]}, {MARK}", (4, 14))
        tiles.append(tile)
    columns = min(_SHEET_COLUMNS, len(tiles))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[at : at + columns]) for at in range(0, len(tiles), columns)])
