"""What a user can tell the tracker. A `stamp_us` of None means the next window."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.files import read_labels
from evseg_ros.sensor.data import Size
from evseg_ros.settings import MAX_TRACKED, Settings
from evseg_ros.tracking.tracks import MAX_ID

# A prompt's stamp may lie this far from the newest window's, either way.
PROMPT_REACH_US = 10_000_000


@dataclass(frozen=True)
class MaskPrompt:
    """Adds or redraws the objects in `labels`: (H, W) ids, with 0 for all else."""

    labels: Array
    stamp_us: int | None = None

    def __post_init__(self) -> None:
        labels = self.labels
        if labels.ndim != 2 or labels.dtype.kind not in "iu":
            raise EvsegError("a mask must have one channel, of whole numbers")
        if not labels.any():
            raise EvsegError("the mask is empty: mark each object with a value above 0")
        if labels.min() < 0 or labels.max() > MAX_ID:
            raise EvsegError(f"a mask's values must lie between 0 and {MAX_ID}")

    def check_size(self, sensor: Size) -> None:
        if self.labels.shape != sensor.shape:
            given = Size(*self.labels.shape[::-1])
            raise EvsegError(f"the mask is {given}, but the sensor is {sensor}")

    @property
    def ids(self) -> list[int]:
        return [value for value in np.unique(self.labels).tolist() if value]


@dataclass(frozen=True)
class ClickPrompt:
    """Tracks the object at this pixel."""

    u: float
    v: float
    stamp_us: int | None = None


@dataclass(frozen=True)
class RemovePrompt:
    id: int
    stamp_us: int | None = None


@dataclass(frozen=True)
class ResetPrompt:
    stamp_us: int | None = None


Prompt = MaskPrompt | ClickPrompt | RemovePrompt | ResetPrompt


def settings_to_track(mask: MaskPrompt, settings: Settings) -> Settings:
    """Returns settings that track exactly this mask's objects."""
    if (count := len(mask.ids)) > MAX_TRACKED:
        raise EvsegError(
            f"has {count} values, but at most {MAX_TRACKED} objects can be tracked; "
            "are its edges smoothed?"
        )
    changes = {"mode": "egmm", "auto_seed": False, "max_tracked": count, "max_objects": count}
    return settings.model_copy(update=changes)


def read_mask(path: Path) -> MaskPrompt:
    labels = read_labels(path)
    try:
        return MaskPrompt(labels)
    except EvsegError as error:
        raise EvsegError(f"{path}: {error}") from error
