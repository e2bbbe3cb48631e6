"""Tells from a path what kind of data it holds."""

from collections.abc import Sequence
from pathlib import Path

from evseg_ros.errors import EvsegError
from evseg_ros.offline.evaluation import lle
from evseg_ros.offline.evaluation.cases import Case
from evseg_ros.offline.evaluation.esd import esd_cases
from evseg_ros.offline.evaluation.filmed import photo_cases, video_cases
from evseg_ros.offline.evaluation.recordings import is_recording, recording_case
from evseg_ros.sensor.recordings import recordings_in


def find_cases(
    path: Path,
    conditions: Sequence[str],
    *,
    is_video: bool = False,
    truth: Path | None = None,
    truth_topic: str = "",
    masks_from: Path | None = None,
) -> list[Case]:
    """Returns the cases that a file or a folder holds.

    `conditions` and `is_video` apply to labelled pictures, and the other options to recordings.
    """
    if not path.exists():
        raise EvsegError(f"{path}: no such file or folder")
    if is_recording(path):
        return [recording_case(path, truth, truth_topic, masks_from)]
    is_set = any((path / name).is_dir() for name in (lle.FRAMES, "rgb", "JPEGImages"))
    if not is_set and (recordings := recordings_in(path)) != [path]:
        is_shared = masks_from or (truth and not (truth / "instance").is_dir())
        if is_shared and len(recordings) > 1:
            raise EvsegError("--masks-from, and a --truth of bare stamps, go with one recording")
        return [recording_case(found, truth, truth_topic, masks_from) for found in recordings]
    if truth or truth_topic or masks_from:
        raise EvsegError(f"{path}: --truth, --truth-topic and --masks-from are for recordings")
    if (path / lle.FRAMES).is_dir():
        cases = list(lle.lle_cases(path))
    elif (path / "rgb").is_dir() and not is_video:
        cases = list(photo_cases(path, conditions))
    elif (path / "rgb").is_dir() or (path / "JPEGImages").is_dir():
        cases = list(video_cases(path, conditions))
    else:
        cases = esd_cases(path)
    if not cases:
        raise EvsegError(
            f"{path}: expected a recording, or a folder with rgb/ and instance/, JPEGImages/ and "
            f"Annotations/ (DAVIS), {lle.FRAMES}/ (LLE), or <condition>/events/left.mat (ESD)"
        )
    return cases
