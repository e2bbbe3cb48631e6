"""Gives each object an id that lasts from window to window."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from statistics import median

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
    """Places are x + iy. `cells` and `centre` are as last seen, and `drift` the move since."""

    id: int
    cells: Array
    centre: complex
    score: float
    velocity: complex
    drift: complex = 0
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
        masks = candidates.logits > 0
        cells, centres = _cells_and_centres(masks)
        for track in self._tracks:
            track.drift += track.velocity * elapsed_windows
            track.unseen_windows += 1
        matches = self._match(masks, cells, centres)
        steps = [centres[i] - t.centre for i, t in matches.items() if t.unseen_windows == 1]
        # What the objects' motions have in common is the camera's.
        shared_velocity = None
        if steps:
            shared_step = complex(median(s.real for s in steps), median(s.imag for s in steps))
            shared_velocity = shared_step / elapsed_windows

        identified = []
        for index, score in enumerate(candidates.scores.tolist()):
            if index in matches:
                track = matches[index]
                windows = track.unseen_windows * elapsed_windows
                track.velocity = (track.velocity + (centres[index] - track.centre) / windows) / 2
                track.cells, track.centre = cells[index], centres[index]
                track.score, track.drift, track.unseen_windows = (track.score + score) / 2, 0, 0
            elif score >= self._settings.score_threshold:
                velocity = shared_velocity or 0
                track = _Track(self.new_id(), cells[index], centres[index], score, velocity)
                self._tracks.append(track)
            else:
                continue
            identified.append(Identified(index, track.id, track.score))

        self._tracks = [t for t in self._tracks if t.unseen_windows <= _MAX_UNSEEN_WINDOWS]
        for track in self._tracks:
            if track.unseen_windows and shared_velocity is not None:
                track.velocity = shared_velocity
        return identified

    def _match(self, masks: Array, cells: list[Array], centres: list[complex]) -> dict[int, _Track]:
        if not self._tracks or not cells:
            return {}
        _, height, width = masks.shape
        expected = np.concatenate([track.cells + track.drift for track in self._tracks])
        x, y = np.rint(expected.view(float)).astype(np.intp).reshape(-1, 2).T
        in_view = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        hits = masks.reshape(len(masks), -1).take(y * width + x, axis=1, mode="clip") & in_view
        starts = [0, *accumulate(len(track.cells) for track in self._tracks[:-1])]
        shared = np.add.reduceat(hits, starts, axis=1, dtype=np.float32)
        expected_areas = np.add.reduceat(in_view, starts, dtype=np.float32)
        seen_areas = np.array([[len(each)] for each in cells], np.float32)
        iou = shared / (seen_areas + expected_areas - shared)

        # A small, fast object clears its own outline in one window, so nearness counts too. Only
        # for one seen just now: a lost object's id must not pass to a neighbour.
        distances = np.abs(np.subtract.outer(centres, [t.centre + t.drift for t in self._tracks]))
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
    rows, columns = np.nonzero(affinity >= least)
    order = np.argsort(-affinity[rows, columns], kind="stable")
    pairs: dict[int, int] = {}
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs


def _cells_and_centres(masks: Array) -> tuple[list[Array], list[complex]]:
    """Of (M, h, w) masks. An empty one is taken to have one cell, out of view."""
    places = _places(*masks.shape[1:])
    cells = [places[each.ravel()] for each in masks]
    cells = [each if len(each) else places[:1] - len(places) for each in cells]
    return cells, [complex(each.sum()) / len(each) for each in cells]


@cache
def _places(height: int, width: int) -> Array:
    y, x = np.divmod(np.arange(height * width), width)
    return np.asarray(x + 1j * y)
