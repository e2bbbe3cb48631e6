"""Reads recordings as cases, with true masks from a folder or a topic."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel, ValidationError

from evseg_ros.errors import EvsegError
from evseg_ros.files import read_labels
from evseg_ros.offline.evaluation.cases import (
    MODEL_LABELLED,
    SIMULATED,
    Case,
    CaseData,
    RecordedMask,
    Truth,
)
from evseg_ros.offline.evaluation.true_grasps import TrueGrasp
from evseg_ros.offline.simulation.datasets.clip_names import (
    CLIP_NAME,
    GRASPS_NAME,
    SIMULATED_NAME,
    TRUTH_FOLDER,
)
from evseg_ros.offline.simulation.datasets.pictures import is_model_labelled
from evseg_ros.sensor.bag_files import is_bag
from evseg_ros.sensor.bags import Bag, choose_topic
from evseg_ros.sensor.drivers import NO_TOPIC, TRUTH_TOPIC, candidate_frame_topics
from evseg_ros.sensor.recordings import (
    errors_naming_file,
    for_recording,
    read_recording,
    recording_name,
)
from evseg_ros.settings import Settings

_PICTURE_NAME = re.compile(r"(?:(.+)_)?(\d+)")
_MIN_STEP_US = 1_000
_NO_FOOTPRINT = (
    f"a true grasp in {GRASPS_NAME} has no footprint, so its yaw and width errors do not allow for "
    "symmetry. Add one, or simulate the clip again"
)


class _TrueObject(BaseModel):
    id: int
    grasp: TrueGrasp | None = None


class _TruthLine(BaseModel):
    stamp_us: int
    objects: list[_TrueObject]


def is_recording(path: Path) -> bool:
    return path.is_file() or is_bag(path) or (path / CLIP_NAME).is_file()


def recording_case(
    path: Path, truth: Path | None = None, truth_topic: str = "", masks_from: Path | None = None
) -> Case:
    """Returns a recording's case. By default, its truth is where `evseg simulate` puts it."""
    name, place = str(path), path.resolve()
    if (path / CLIP_NAME).is_file():
        path /= CLIP_NAME
    elif path.name == CLIP_NAME:
        place = place.parent
    if not truth and (place / TRUTH_FOLDER).is_dir():
        truth = place / TRUTH_FOLDER
    elif truth and not truth.is_dir():
        raise EvsegError(f"{truth}: no such folder of true masks")
    if truth and (truth / "instance").is_dir():
        truth /= "instance"
    marks = [SIMULATED] * (place / TRUTH_FOLDER / SIMULATED_NAME).exists()
    marks += [MODEL_LABELLED] * bool(truth and is_model_labelled(truth.parent))
    load = partial(_load, path, truth, truth_topic, masks_from)
    return Case(name, name, load, {"Folder": place.parent.name}, tuple(marks))


def _load(
    path: Path, folder: Path | None, topic: str, masks_from: Path | None, settings: Settings
) -> CaseData:
    has_camera = True
    if topic or is_bag(path):
        with errors_naming_file(path):
            bag = Bag(path, _ignore_notice)
            if topic:
                topic = choose_topic("--truth-topic", topic, bag.image_topics)
            elif TRUTH_TOPIC in bag.types and not (folder and any(folder.glob("*.png"))):
                topic = TRUTH_TOPIC
            frames = [name for name in candidate_frame_topics(bag.image_topics) if name != topic]
            has_camera = bool(frames or bag.event_topics)
        # This keeps the true masks from being read as frames, or reported as a skipped topic.
        if not settings.frames_topic and len(frames) < (1 if bag.event_topics else 2):
            settings = settings.model_copy(update={"frames_topic": (frames or [NO_TOPIC])[0]})
    truths: Iterator[Truth] = iter(())
    if topic:
        truths = (Truth(mask.stamp_ns // 1000, mask.labels) for mask in _read_masks(path, topic))
    elif folder:
        truths = (Truth(t_us, read_labels(file)) for t_us, file in _mask_files(folder, path))
    notices: list[str] = []
    if folder and (folder / GRASPS_NAME).exists():
        truths = _with_grasps(truths, folder / GRASPS_NAME, notices)
    masks_from = masks_from or (None if has_camera else path)
    recorded = _read_masks(masks_from, _masks_topic(masks_from, topic)) if masks_from else None
    items = read_recording(path, settings, notices.append) if has_camera else ()
    return CaseData(items, truths, recorded, notices, for_recording(settings, path).events_topic)


def _ignore_notice(notice: str) -> None:
    """Drops a notice of damage, because reading the camera's topics reports the same damage."""


def _masks_topic(path: Path, truth_topic: str) -> str:
    with errors_naming_file(path):
        topics = Bag(path, _ignore_notice).image_topics
        found = [t for t in topics if t.endswith("/masks") and t not in (truth_topic, TRUTH_TOPIC)]
        if len(found) != 1:
            raise EvsegError(f"needs one topic such as /evseg/masks, and has {found or 'none'}")
    return found[0]


def _read_masks(path: Path, topic: str) -> Iterator[RecordedMask]:
    with errors_naming_file(path):
        for stamp_ns, received_ns, pixels in Bag(path, _ignore_notice).images(topic):
            if pixels.ndim != 2:
                raise EvsegError(f"{topic} has colours, but masks must be mono8 or mono16 ids")
            yield RecordedMask(stamp_ns, received_ns, pixels.astype("u2"))


def _mask_files(folder: Path, recording: Path) -> list[tuple[int, Path]]:
    """Returns the stamp and the path of each true mask, in order of time.

    The files are named by stamp, as `evseg run` names them, or by recording and stamp, as `evseg
    label` does.
    """
    found = sorted(
        (int(match[2]), file)
        for file in folder.iterdir()
        if file.suffix.lower() == ".png"
        and (match := _PICTURE_NAME.fullmatch(file.stem))
        and match[1] in (None, recording_name(recording))
    )
    if not found or any(b - a < _MIN_STEP_US for (a, _), (b, _) in pairwise(found)):
        raise EvsegError(
            f"{folder}: true masks must be named <stamp_us>.png or {recording_name(recording)}_"
            "<stamp_us>.png, by the sensor's time in microseconds and not by their number"
        )
    return found


def _with_grasps(truths: Iterator[Truth], path: Path, notices: list[str]) -> Iterator[Truth]:
    """Adds the true grasps to each truth. A line of the file holds until the next line's stamp."""
    lines = _read_grasp_lines(path)
    upcoming = next(lines, None)
    grasps: dict[int, TrueGrasp] = {}
    for truth in truths:
        while upcoming and upcoming[0] <= truth.stamp_us:
            grasps, upcoming = upcoming[1], next(lines, None)
        if _NO_FOOTPRINT not in notices and not all(true.footprint for true in grasps.values()):
            notices.append(_NO_FOOTPRINT)
        yield replace(truth, grasps=grasps)


def _read_grasp_lines(path: Path) -> Iterator[tuple[int, dict[int, TrueGrasp]]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, text in enumerate(file, start=1):
            if not text.strip():
                continue
            try:
                line = _TruthLine.model_validate_json(text)
            except ValidationError as error:
                problem = error.errors()[0]
                where = ".".join(map(str, problem["loc"]))
                raise EvsegError(f"{path}: line {number}: {where}: {problem['msg']}") from error
            yield line.stamp_us, {entry.id: entry.grasp for entry in line.objects if entry.grasp}
