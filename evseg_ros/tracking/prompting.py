"""Carries out a user's prompts."""

from collections.abc import Callable

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import Size
from evseg_ros.tracking.history import History
from evseg_ros.tracking.lookout import Findings
from evseg_ros.tracking.prompts import ClickPrompt, MaskPrompt
from evseg_ros.tracking.roster import Roster
from evseg_ros.tracking.seeding import Seeding
from evseg_ros.tracking.tracks import Origin, Track

_REPLACED_SHARE = 0.5


class Prompting:
    """For the newest window, of `size` pixels. A prompt that is refused changes nothing."""

    def __init__(self, roster: Roster, seeding: Seeding, history: History, size: Size) -> None:
        self._roster, self._identities = roster, seeding.identities
        self._history, self._size = history, size

    def mask(self, prompt: MaskPrompt) -> None:
        prompt.check_size(self._size)
        ids, roster = prompt.ids, self._roster
        if len(ids) > roster.capacity:
            raise self._full(len(ids))
        masks = {each: self._cover(prompt.labels == each, prompt.stamp_us) for each in ids}
        drawn = np.sum(list(masks.values()), axis=0)
        replaced = [
            each
            for each, mask in zip(roster.tracks, roster.memory.masks, strict=True)
            if each in masks or np.vdot(mask, drawn) > _REPLACED_SHARE * mask.sum() + 0.5
        ]
        spare = [each for each, track in roster.tracks.items() if track.origin is Origin.REMOVED]
        if len(roster.tracks.keys() - {*replaced, *spare}) + len(ids) > roster.capacity:
            raise self._full(len(ids))
        for each in replaced:
            roster.remove(each)
        roster.make_room(len(ids))
        for each, mask in masks.items():
            self._identities.release(each)
            roster.add(Track(each, Origin.PROMPT, 1.0, 0.0, is_confirmed=None), mask)

    def click(self, prompt: ClickPrompt, propose: Callable[[], Findings]) -> None:
        roster, (width, height) = self._roster, self._size
        x, y = (prompt.u + 0.5) / width, (prompt.v + 0.5) / height
        if not (0 <= x < 1 and 0 <= y < 1):
            raise EvsegError(f"pixel ({prompt.u:g}, {prompt.v:g}) is off the {self._size} sensor")
        spot = np.zeros(self._size.shape, bool)
        spot[int(y * height), int(x * width)] = True
        weights = self._cover(spot, prompt.stamp_us)
        weights /= weights.sum() + 1e-9

        clicked = self._history.id_at(prompt.stamp_us, x, y)
        under = [
            each
            for each, mask in zip(roster.tracks, roster.memory.masks, strict=True)
            if np.vdot(mask, weights) > 0.5
        ]
        for each in (clicked, *under):
            if each in roster.tracks:
                roster.tracks[each].origin = Origin.PROMPT
                return
        found = propose()
        masks = found.masks
        index = next((i for i, mask in enumerate(masks) if np.vdot(mask, weights) > 0.4), None)
        if index is None:
            raise EvsegError(f"no object was found at ({prompt.u:g}, {prompt.v:g}): send a mask")
        if not roster.make_room(1):
            raise self._full(1)
        score, name = float(found.scores[index]), found.class_names[index]
        mask = masks[index] * (1 - roster.memory.masks.sum(axis=0))
        roster.add(Track(self._identities.new_id(), Origin.PROMPT, score, 0.0, name), mask)

    def remove(self, object_id: int, *, may_return: bool) -> None:
        """`may_return` is whether the segmenter would otherwise admit the object again."""
        track = self._roster.tracks.get(object_id)
        if track is None or track.origin is Origin.REMOVED:
            raise EvsegError(f"no object with id {object_id} is tracked")
        track.origin = Origin.REMOVED
        if not may_return:
            self._roster.remove(object_id)

    def _cover(self, pixels: Array, stamp_us: int | None) -> Array:
        size = self._roster.memory.mask_size
        mask = cv2.resize(pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        return np.asarray(self._history.bring_forward(mask[None], stamp_us)[0])

    def _full(self, count: int) -> EvsegError:
        roster = self._roster
        return EvsegError(
            f"no room for {count} more beside the {len(roster.tracks)} objects tracked: "
            f"remove some, or raise max_tracked from {roster.capacity}"
        )
