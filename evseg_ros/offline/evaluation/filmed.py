"""Labelled photos and videos as cases. They are filmed through the simulated sensor."""

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from evseg_ros.errors import EvsegError
from evseg_ros.offline.evaluation.cases import FILMED, MODEL_LABELLED, Case, CaseData, Truth
from evseg_ros.offline.evaluation.photos import (
    CONDITIONS,
    END_US,
    light_on_sensor,
    on_sensor,
    slide,
    video_on_sensor,
)
from evseg_ros.offline.simulation.datasets.pictures import (
    find_pictures,
    is_model_labelled,
    pictures_in,
    read_picture,
)
from evseg_ros.settings import Settings
from evseg_ros.windows.window import WINDOW_US

MAX_VIDEO_FRAMES = 2_000

_FACTOR = "Filmed as"


def photo_cases(folder: Path, conditions: Sequence[str]) -> Iterator[Case]:
    for condition in conditions:
        for path in find_pictures(folder):
            load = partial(_load_photo, path, condition)
            name, group = (f"{each} ({condition})" for each in (path, folder))
            factors, marks = {_FACTOR: condition}, _marks(folder)
            yield Case(name, group, load, factors, marks, is_still=True, pictures=[path])


def video_cases(folder: Path, conditions: Sequence[str]) -> Iterator[Case]:
    """A folder of labelled pictures that are one video's frames, or a set laid out as DAVIS is."""
    if (folder / "rgb").is_dir():
        videos = {folder: pictures_in(folder / "rgb")}
    else:
        places = sorted({path.parent for path in (folder / "JPEGImages").rglob("*.*")})
        videos = {place: paths for place in places if (paths := pictures_in(place))}
    for place, paths in videos.items():
        if not 3 <= len(paths) <= MAX_VIDEO_FRAMES:
            raise EvsegError(f"{place}: has {len(paths)} frames, not 3 to {MAX_VIDEO_FRAMES}")
        for condition in conditions:
            name, load = f"{place} ({condition})", partial(_load_video, paths, condition)
            yield Case(name, name, load, {_FACTOR: condition}, _marks(folder), pictures=paths)


def _marks(folder: Path) -> tuple[str, ...]:
    return (FILMED, MODEL_LABELLED) if is_model_labelled(folder) else (FILMED,)


def _rng(path: Path) -> np.random.Generator:
    """The same for every model and every run."""
    return np.random.default_rng(zlib.crc32(bytes(Path(path.name))))


def _load_photo(path: Path, name: str, _: Settings) -> CaseData:
    picture, condition, rng = read_picture(path), CONDITIONS[name], _rng(path)
    footage = slide(light_on_sensor(picture), condition, rng)
    return CaseData(condition.film(footage, rng), iter([Truth(END_US, *on_sensor(picture))]))


def _load_video(paths: list[Path], name: str, _: Settings) -> CaseData:
    video, labels = video_on_sensor(paths)
    truths = (Truth(number * WINDOW_US, *each) for number, each in enumerate(labels, start=1))
    end_us = len(paths) * WINDOW_US
    return CaseData(CONDITIONS[name].film(video, _rng(paths[0]), end_us), truths)
