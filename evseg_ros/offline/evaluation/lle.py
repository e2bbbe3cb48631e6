"""Reads the LLE-VOS and LLE-DAVIS data sets as cases.

No real file of them was available, so every assumption about the format is checked.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError, cause_of
from evseg_ros.files import read_rgb
from evseg_ros.offline.evaluation.cases import RESCALED, Case, CaseData, Truth
from evseg_ros.offline.simulation.datasets.pictures import (
    lle_lists,
    pictures_in,
    read_annotation,
    read_split,
)
from evseg_ros.sensor.data import EventBatch, Frame, Size, make_events
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US

FRAMES = "Lowlight_Images"

_LIT_FRAMES = "Normallight_Images"
# LLE-VOS has the first spelling, and LLE-DAVIS the second.
_EVENTS = "Lowlight_event", "Lowlight_events"
_EXPECTED = "expected x, y, t and p, as an N x 4 .npy or as the keys of an .npz"


def lle_cases(folder: Path) -> Iterator[Case]:
    """Takes the sequences of `val.txt`, or all if the set has no splits."""
    lists = lle_lists(folder)
    places = {
        name: place
        for place in ("indoor", "outdoor")
        if (lists / f"val_{place}.txt").exists()
        for name in read_split(lists / f"val_{place}.txt")
    }
    names = read_split(lists / "val.txt") if (lists / "val.txt").exists() else list(places)
    if not names:
        if (lists / "train.txt").exists():
            raise EvsegError(f"{folder}: has a train.txt, but no val.txt with sequences to score")
        names = sorted(path.name for path in (folder / FRAMES).iterdir() if path.is_dir())
    for name in names:
        conditions = {"Scenes": places[name]} if name in places else {}
        title = str(folder / name)
        load, lit = partial(_load, folder, name), pictures_in(folder / _LIT_FRAMES / name)
        yield Case(title, title, load, conditions, (RESCALED,), pictures=lit)


def _load(folder: Path, name: str, _: Settings) -> CaseData:
    paths = pictures_in(folder / FRAMES / name)
    masks = [folder / "Annotations" / name / f"{path.stem}.png" for path in paths]
    if not any(map(Path.exists, masks)):
        raise EvsegError(
            f"{folder}: expected {FRAMES}/{name}/<frame>.png or .jpg, and "
            f"Annotations/{name}/<frame>.png"
        )
    truths = (
        Truth(number * WINDOW_US, *read_annotation(path))
        for number, path in enumerate(masks, start=1)
        if path.exists()
    )
    events = next((spelling for spelling in _EVENTS if (folder / spelling).is_dir()), _EVENTS[0])
    return CaseData(_stream(paths, folder / events / name), truths)


def _stream(paths: list[Path], events_folder: Path) -> Iterator[EventBatch | Frame]:
    for index, path in enumerate(paths):
        frame = Frame.from_pixels(read_rgb(path), (index + 1) * WINDOW_US)
        files = [events_folder / f"{path.stem}{suffix}" for suffix in (".npy", ".npz")]
        if found := next(filter(Path.exists, files), None):
            yield EventBatch(_events(found, frame.size, index * WINDOW_US), frame.size)
        # A set has one interval fewer than it has frames.
        elif 0 < index < len(paths) - 1:
            raise EvsegError(f"{files[0]}: missing, and so is its .npz")
        yield frame


def _events(path: Path, size: Size, start_us: int) -> Array:
    try:
        stored = np.load(path)
        columns = [stored[key].ravel() for key in "xytp"] if path.suffix == ".npz" else stored.T
        x, y, t, polarity = np.array(columns, float)
    except Exception as error:  # numpy's and zipfile's errors have no common base.
        raise EvsegError(f"{path}: {_EXPECTED} ({cause_of(error)})") from error
    is_on_sensor = (x >= 0) & (x < size.width) & (y >= 0) & (y < size.height)
    if not (is_on_sensor & np.isin(polarity, (-1, 0, 1)) & np.isfinite(t)).all():
        raise EvsegError(f"{path}: {_EXPECTED}, with x and y within {size}, and p 0 or 1")
    shares = (t - t.min()) / (np.ptp(t) or 1) if len(t) else t
    events = make_events(start_us + shares * (WINDOW_US - 1), x, y, polarity > 0)
    return events.take(events["t_us"].argsort(kind="stable"))
