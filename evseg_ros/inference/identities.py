"""Gives each object an id that lasts from window to window."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import cache
from statistics import median

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.proposals import Candidates
from evseg_ros.settings import InferenceSettings

MAX_ID = 65_535
# A known object is kept down to this share of the score that a new one needs.
KEEP_SCORE_SHARE = 0.7

_MIN_AFFINITY = 0.15
_MAX_UNSEEN_WINDOWS = 20
_REACH_PX = 6.0  # In coarse pixels, beyond the object's own radius.


@dataclass
class _Track:
    """`mask` and `centre` are as last seen; `drift` is how far it should have moved since."""

    id: int
    mask: Array
    centre: Array
    score: float
    velocity: Array
    drift: Array = field(default_factory=lambda: np.zeros(2))
    unseen_windows: int = 0


@dataclass(frozen=True)
class Identified:
    """A candidate that is reported, with its score smoothed over windows."""

    index: int
    id: int
    score: float


class Identities:
    """Matches masks to where known objects should be by now. It gives out no `reserved` id."""

    def __init__(self, settings: InferenceSettings, reserved: Container[int] = ()) -> None:
        self._settings, self._reserved = settings, reserved
        self._tracks: list[_Track] = []
        self._last_id = 0

    def forget(self) -> None:
        self._tracks = []

    def release(self, object_id: int) -> None:
        """Stops following this object."""
        self._tracks = [track for track in self._tracks if track.id != object_id]

    def assign(self, candidates: Candidates, elapsed_windows: float = 1.0) -> list[Identified]:
        masks = (candidates.logits > 0).astype(np.float32)
        centres = _centres(masks)
        for track in self._tracks:
            track.drift = track.drift + track.velocity * elapsed_windows
            track.unseen_windows += 1
        matches = self._match(masks, centres)
        steps = [centres[i] - t.centre for i, t in matches.items() if t.unseen_windows == 1]
        # What the objects' motions have in common is the camera's.
        shared_velocity = None
        if steps:
            shared_velocity = (
                np.array([median(axis) for axis in zip(*steps, strict=True)]) / elapsed_windows
            )

        identified = []
        for index, score in enumerate(candidates.scores.tolist()):
            if index in matches:
                track = matches[index]
                velocity = (centres[index] - track.centre) / (
                    track.unseen_windows * elapsed_windows
                )
                track.velocity = (track.velocity + velocity) / 2
                track.mask, track.centre, track.score = (
                    masks[index],
                    centres[index],
                    (track.score + score) / 2,
                )
                track.drift, track.unseen_windows = np.zeros(2), 0
            elif score >= self._settings.score_threshold:
                velocity = np.zeros(2) if shared_velocity is None else shared_velocity
                track = _Track(self.new_id(), masks[index], centres[index], score, velocity)
                self._tracks.append(track)
            else:
                continue
            identified.append(Identified(index, track.id, track.score))

        self._tracks = [t for t in self._tracks if t.unseen_windows <= _MAX_UNSEEN_WINDOWS]
        for track in self._tracks:
            if track.unseen_windows and shared_velocity is not None:
                track.velocity = shared_velocity
        return identified

    def _match(self, masks: Array, centres: Array) -> dict[int, _Track]:
        if not self._tracks or len(masks) == 0:
            return {}
        seen = masks.reshape(len(masks), -1)
        expected = np.empty((len(self._tracks), seen.shape[1]), np.float32)
        for known, row in zip(self._tracks, expected, strict=True):
            _shift(known.mask, known.drift, row.reshape(known.mask.shape))
        shared = seen @ expected.T
        seen_areas, expected_areas = seen.sum(axis=1)[:, None], expected.sum(axis=1)
        iou = shared / (seen_areas + expected_areas - shared)

        # A small, fast object clears its own outline in one window, so nearness counts too. Only
        # for one seen just now: a lost object's id must not pass to a neighbour.
        places = np.array([track.centre + track.drift for track in self._tracks])
        distances = np.linalg.norm(centres[:, None] - places, axis=2)
        nearness = (1 - distances / (_REACH_PX + np.sqrt(seen_areas) / 2)).clip(0)
        likeness = np.minimum(seen_areas, expected_areas) / np.maximum(seen_areas, expected_areas)
        unseen = np.array([track.unseen_windows for track in self._tracks])
        affinity = np.where(unseen == 1, iou + 0.5 * nearness * likeness, 0.6 * iou)

        pairs = pair_off(affinity, _MIN_AFFINITY)
        return {index: self._tracks[track] for index, track in pairs.items()}

    def new_id(self) -> int:
        in_use = {track.id for track in self._tracks}
        self._last_id = self._last_id % MAX_ID + 1
        while self._last_id in in_use or self._last_id in self._reserved:
            self._last_id = self._last_id % MAX_ID + 1
        return self._last_id


def pair_off(affinity: Array, least: float) -> dict[int, int]:
    """Each row's column, taking the closest pairs first."""
    affinity, pairs = affinity.copy(), {}
    while affinity.size and affinity.max() >= least:
        row, column = divmod(int(affinity.argmax()), affinity.shape[1])
        pairs[row] = column
        affinity[row], affinity[:, column] = 0, 0
    return pairs


def _centres(masks: Array) -> Array:
    """(M, 2): x and y."""
    _, height, width = masks.shape
    moments = masks.reshape(-1, height * width) @ _moment_weights(height, width)
    return np.asarray(moments[:, :2] / moments[:, 2:], np.float64)


@cache
def _moment_weights(height: int, width: int) -> Array:
    y, x = np.divmod(np.arange(height * width), width)
    return np.column_stack([x, y, np.ones_like(x)]).astype(np.float32)


def _shift(mask: Array, shift: Array, out: Array) -> None:
    cv2.warpAffine(mask, np.array([[1, 0, shift[0]], [0, 1, shift[1]]]), mask.shape[::-1], out)
