"""Makes cases of labelled photos and videos, by filming them through the simulated sensor."""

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
    Condition,
    labels_on_sensor,
    light_of_picture,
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
            load = partial(load_photo, path, CONDITIONS[condition], _seed(path))
            name, group = f"{path} ({condition})", f"{folder} ({condition})"
            factors, marks = {_FACTOR: condition}, _marks(folder)
            yield Case(name, group, load, factors, marks, is_still=True, pictures=[path])


def video_cases(folder: Path, conditions: Sequence[str]) -> Iterator[Case]:
    """Takes a folder whose labelled pictures are one video's frames, or a set in DAVIS's layout."""
    if (folder / "rgb").is_dir():
        videos = {folder: pictures_in(folder / "rgb")}
    else:
        subfolders = sorted({path.parent for path in (folder / "JPEGImages").rglob("*.*")})
        videos = {subfolder: paths for subfolder in subfolders if (paths := pictures_in(subfolder))}
    for subfolder, paths in videos.items():
        if not 3 <= len(paths) <= MAX_VIDEO_FRAMES:
            raise EvsegError(f"{subfolder}: has {len(paths)} frames, not 3 to {MAX_VIDEO_FRAMES}")
        for condition in conditions:
            name, load = f"{subfolder} ({condition})", partial(_load_video, paths, condition)
            yield Case(name, name, load, {_FACTOR: condition}, _marks(folder), pictures=paths)


def _marks(folder: Path) -> tuple[str, ...]:
    return (FILMED, MODEL_LABELLED) if is_model_labelled(folder) else (FILMED,)


def _seed(path: Path) -> int:
    """Returns a seed that is the same for every model and every run."""
    return zlib.crc32(bytes(Path(path.name)))


def load_photo(
    path: Path, condition: Condition, seed: int | np.random.Generator, _: Settings
) -> CaseData:
    """Films a photo as it slides into place. Only the last window has a true mask."""
    picture, rng = read_picture(path), np.random.default_rng(seed)
    source = slide(light_of_picture(picture), condition, rng)
    return CaseData(condition.film(source, rng), iter([Truth(END_US, *labels_on_sensor(picture))]))


def _load_video(paths: list[Path], name: str, _: Settings) -> CaseData:
    video, labels = video_on_sensor(paths)
    truths = (Truth(number * WINDOW_US, *layers) for number, layers in enumerate(labels, start=1))
    rng, end_us = np.random.default_rng(_seed(paths[0])), len(paths) * WINDOW_US
    return CaseData(CONDITIONS[name].film(video, rng, end_us), truths)
