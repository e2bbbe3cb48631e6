"""The tracked objects: who is in the network's memory, and what is known about each."""

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.masks import Sighting
from evseg_ros.tracking.memory import Memory
from evseg_ros.tracking.shapes import WHOLE_SHARE
from evseg_ros.tracking.tracks import Origin, Track

_PATIENCE_WINDOWS = {Origin.SEGMENTER: 80, Origin.REMOVED: 80, Origin.PROMPT: 400}
# Where three objects meet, none covers half of a cell.
_MIN_COVER = 0.3
_RENEW_EVERY_WINDOWS = 24
_HIDDEN_SHARE = 0.1
_LEFT_SHARE = 0.3
# In cells of a mask, which are 4 pixels wide.
_REACH = 8


class Roster:
    """`tracks` is in the order of the memory's planes."""

    def __init__(self, memory: Memory, capacity: int) -> None:
        self.memory, self.capacity = memory, capacity
        self.tracks: dict[int, Track] = {}
        self._windows = 0

    def clear(self) -> None:
        for object_id in list(self.tracks):
            self.remove(object_id)
        self._windows = 0

    def advance(self, inputs: dict[str, Array]) -> Array:
        """Follows every object into the next window, and retires the lost. Gives the flow."""
        memory, shapes = self.memory, self.memory.shapes
        nearby = np.maximum(memory.masks, shapes.expected) > _MIN_COVER
        memory.advance(inputs)
        for mask, near in zip(memory.masks, nearby, strict=True):
            _clear_beyond_reach(mask, near)
        flow = memory.flow
        shapes.update(memory.masks, flow)

        areas = np.count_nonzero(memory.masks > _MIN_COVER, axis=(1, 2))
        is_hidden = areas <= _HIDDEN_SHARE * shapes.expected.sum(axis=(1, 2))
        lost = []
        for index, track in enumerate(self.tracks.values()):
            track.is_whole = shapes.visible[index] > WHOLE_SHARE
            track.hidden_windows = track.hidden_windows + 1 if is_hidden[index] else 0
            has_left = track.hidden_windows and shapes.share_in_view(index) < _LEFT_SHARE
            if track.hidden_windows > _PATIENCE_WINDOWS[track.origin] or (
                has_left and track.origin is not Origin.PROMPT
            ):
                lost.append(track.id)
        for object_id in lost:
            self.remove(object_id)
        self._windows += 1
        if self._windows % _RENEW_EVERY_WINDOWS == 0:
            self._renew_reference()
        return flow

    def make_room(self, count: int) -> bool:
        """For so many more, by letting go of objects that a user removed. False if it cannot."""
        spare = [each.id for each in self.tracks.values() if each.origin is Origin.REMOVED]
        needed = len(self.tracks) + count - self.capacity
        if needed > len(spare):
            return False
        for object_id in spare[: max(needed, 0)]:
            self.remove(object_id)
        return True

    def add(self, track: Track, mask: Array) -> None:
        """It replaces any track of the same id."""
        self.remove(track.id)
        self.tracks[track.id] = track
        self.redraw(track, mask)

    def redraw(self, track: Track, mask: Array, *, is_whole: bool = True) -> None:
        track.is_whole, track.hidden_windows = is_whole, 0
        self.memory.draw(track.id, mask, is_whole=is_whole)
        self._renew_reference()

    def remove(self, object_id: int) -> None:
        self.tracks.pop(object_id, None)
        self.memory.remove(object_id)

    def sightings(self) -> list[Sighting]:
        masks = self.memory.masks
        logits = 4 * (masks - np.maximum(1 - masks.sum(axis=0), _MIN_COVER))
        return [
            Sighting(track.id, track.score, track.class_name, plane)
            for track, plane in zip(self.tracks.values(), logits, strict=True)
            if track.origin is not Origin.REMOVED and not track.hidden_windows
        ]

    def _renew_reference(self) -> None:
        hidden = [each.id for each in self.tracks.values() if not each.is_whole]
        self.memory.take_as_reference(except_for=hidden)


def _clear_beyond_reach(mask: Array, near: Array) -> None:
    """What is far from where the object was, and should be, is some other thing like it."""
    x, y, width, height = cv2.boundingRect(near.view(np.uint8))
    reach = _REACH if width else 0
    mask[:, : max(0, x - reach)] = mask[:, x + width + reach :] = 0
    mask[: max(0, y - reach)] = mask[y + height + reach :] = 0
