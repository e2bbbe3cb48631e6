"""Carries out a user's prompts on the track table."""

from collections.abc import Callable

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.inference.detector import Detection
from evseg_ros.sensor.data import Size
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking.flow_history import FlowHistory
from evseg_ros.tracking.prompts import ClickPrompt, MaskPrompt
from evseg_ros.tracking.pyramids import GRID
from evseg_ros.tracking.table import TrackTable
from evseg_ros.tracking.templates import SOFTNESS, MaskTemplate, masks_on_grid
from evseg_ros.tracking.tracks import Origin, Track, TrackState

# A user's mask replaces any track of which it covers this share.
_REPLACED_SHARE = 0.5
# It counts for as much as so many sharp keyframes.
_MASK_EVIDENCE = 1.0


class Prompting:
    """Works on the newest window, of `size` pixels. A prompt that is refused changes nothing."""

    def __init__(
        self, table: TrackTable, history: FlowHistory, settings: InferenceSettings, size: Size
    ) -> None:
        self._table, self._history, self._settings, self._size = table, history, settings, size

    def mask(self, prompt: MaskPrompt) -> None:
        prompt.check_size(self._size)
        ids, table = prompt.ids, self._table
        if len(ids) > self._settings.max_tracked:
            raise self._full(len(ids))
        masks = {n: self._on_grid(prompt.labels == n, prompt.stamp_us) for n in ids}
        drawn = np.sum(list(masks.values()), axis=0)
        kept = [
            track
            for track, cells in zip(table.tracks, self._masks() > 0.5, strict=True)
            if track.id not in masks and drawn[cells].sum() <= _REPLACED_SHARE * cells.sum()
        ]
        self._check_room(kept, len(ids))
        table.tracks = kept
        for object_id, mask in masks.items():
            template = MaskTemplate.of(0.5 + np.float32(SOFTNESS) * (mask - 0.5))
            track = Track(template, 1.0, table.now_s, id=object_id, is_detectable=None)
            track.origin, track.evidence, track.support = Origin.PROMPT, _MASK_EVIDENCE, 1.0
            table.add(track)

    def click(
        self, prompt: ClickPrompt, propose: Callable[[], tuple[Detection, list[MaskTemplate]]]
    ) -> None:
        table, (width, height) = self._table, self._size
        x, y = (prompt.u + 0.5) / width, (prompt.v + 0.5) / height
        if not (0 <= x < 1 and 0 <= y < 1):
            raise EvsegError(f"pixel ({prompt.u:g}, {prompt.v:g}) is off the {self._size} sensor")
        spot = np.zeros(self._size.shape, bool)
        spot[int(y * height), int(x * width)] = True
        weights = self._on_grid(spot, prompt.stamp_us)
        weights /= weights.sum() + 1e-9

        under = (
            track
            for track, mask in zip(table.tracks, self._masks(), strict=True)
            if track.state is TrackState.CONFIRMED and np.vdot(mask, weights) > 0.5
        )
        track = table.find(self._history.id_at(prompt.stamp_us, x, y)) or next(under, None)
        if track is None:
            detection, templates = propose()
            covers = [np.vdot(mask, weights) > 0.4 for mask in masks_on_grid(templates)]
            if not any(covers):
                place = f"({prompt.u:g}, {prompt.v:g})"
                raise EvsegError(f"no object was found at {place}: send a mask")
            index = covers.index(True)
            score, name = float(detection.candidates.scores[index]), detection.class_names[index]
            track = Track(templates[index], score, table.now_s, name, support=1.0)
        self._check_room([other for other in table.tracks if other is not track], 1)
        track.origin = Origin.PROMPT
        table.add(track)

    def remove(self, object_id: int) -> None:
        track = self._table.find(object_id)
        if track is None or track.origin is Origin.REMOVED:
            raise EvsegError(f"no object with id {object_id} is tracked")
        track.origin = Origin.REMOVED
        # Only a detector that admits objects could bring it back.
        if not self._settings.auto_seed:
            self._table.tracks.remove(track)

    def _masks(self) -> Array:
        return masks_on_grid([track.template for track in self._table.tracks])

    def _on_grid(self, pixels: Array, stamp_us: int | None) -> Array:
        mask = cv2.resize(pixels.astype(np.float32), GRID, interpolation=cv2.INTER_AREA)
        return self._history.bring_forward(mask, stamp_us)

    def _check_room(self, tracks: list[Track], count: int) -> None:
        """Objects that the detector found give way in the network to those that a user chose."""
        if (
            sum(track.origin is Origin.PROMPT for track in tracks) + count
            > self._settings.max_tracked
        ):
            raise self._full(count)

    def _full(self, count: int) -> EvsegError:
        prompted = sum(track.origin is Origin.PROMPT for track in self._table.tracks)
        return EvsegError(
            f"no room for {count} more beside the {prompted} prompted objects: "
            f"remove some, or raise max_tracked from {self._settings.max_tracked}"
        )
