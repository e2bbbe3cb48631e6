"""Carries tracks with the EGMM network, which can follow objects that bend, turn or are covered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.inputs import InputEncoder, encode_voxels
from evseg_ros.inference.model import Model
from evseg_ros.sensor.data import join_events
from evseg_ros.tracking.association import overlaps
from evseg_ros.tracking.flow_history import FlowHistory
from evseg_ros.tracking.memory import TrackerMemory
from evseg_ros.tracking.pyramids import GRID
from evseg_ros.tracking.shape_priors import WHOLE_SHARE
from evseg_ros.tracking.templates import SOFTNESS, MaskTemplate
from evseg_ros.tracking.tracks import Origin, Track, TrackState
from evseg_ros.windows.window import Window


@dataclass(frozen=True)
class Tuning:
    """Lengths are in cells. These were tuned on swaying photos, rendered clips and videos."""

    # The network takes several windows as one, up to so many or so far a move of the view.
    most_windows: int = 6
    most_cells: float = 5.0
    # A mask that moves as one piece is kept while it overlaps the network's this well.
    rigid_iou: float = 0.75
    # Where three objects meet, none covers half of a cell.
    least_cover: float = 0.3
    # An object is hidden once no more than this share of it shows.
    hidden_share: float = 0.1
    # A part of a mask that is this far from where the object was is some other thing like it.
    reach: int = 8
    # A hidden object may stray by this share of how far it was moved on guesswork.
    drift_share: float = 0.7
    renew_every_steps: int = 24


TUNING = Tuning()
_HELD_STATES = TrackState.CONFIRMED, TrackState.HIDDEN
_PRIORITY = {Origin.PROMPT: 0, Origin.DETECTOR: 1, Origin.REMOVED: 2}


class NetworkPropagator:
    """Takes the windows of one stream in order. It has room for `capacity` tracks."""

    def __init__(self, model: Model, capacity: int) -> None:
        self._input_size, self._capacity = model.input_size, capacity
        self._memory, self._encoder = TrackerMemory(model), InputEncoder(model.input_size)
        self.history = FlowHistory(self._memory.mask_size)
        # By id, each track that is in the memory, and the template that the memory agrees with,
        # if any.
        self._held: dict[int, tuple[Track, MaskTemplate | None]] = {}
        self._waiting: list[Window] = []
        self._changed: Array | None = None
        self._travel = self._cells = 0.0
        self._steps, self._is_moving = 0, False

    def note_window(
        self, window: Window, cells: float, changed: Array | None, *, is_moving: bool
    ) -> None:
        """The view moved by so many `cells`, and `changed` marks what that does not explain."""
        self._encoder.remember(window)
        self.history.begin(window.end_us)
        if is_moving or self._waiting or not self._steps:
            self._waiting.append(window)
        self._travel += cells
        self._cells, self._changed, self._is_moving = cells, changed, is_moving

    def is_needed(self, tracks: Sequence[Track]) -> bool:
        """Says whether the newest window's masks depend on a `step`."""
        # A user's mask may be one that no keyframe corrects.
        is_prompted = any(track.origin is Origin.PROMPT for track in tracks)
        return is_prompted or self._changed is not None or not (self._is_moving and self._steps)

    def is_due(self, *, is_busy: bool) -> bool:
        """Says whether the memory needs a `step` by now. That waits while the core `is_busy`."""
        if len(self._waiting) >= TUNING.most_windows * (2 if is_busy else 1):
            return True
        return (
            not is_busy and self._travel + self._cells > TUNING.most_cells and bool(self._waiting)
        )

    def step(self, tracks: Sequence[Track]) -> bool:
        """Runs the network up to the newest window and updates its tracks, unless that is done."""
        if not self._waiting:
            return False
        self._release_all_but([track for track in tracks if track.state in _HELD_STATES])
        memory, window = self._memory, _joined(self._waiting)
        voxels = encode_voxels(window, self._input_size)
        nearby = np.maximum(memory.masks, memory.shapes.expected) > TUNING.least_cover
        memory.advance(self._encoder.encode(self._waiting[-1], window) | {"voxels": voxels})
        for mask, near in zip(memory.masks, nearby, strict=True):
            _clear_beyond_reach(mask, near)
        flow = memory.flow
        memory.shapes.update(memory.masks, flow)
        self.history.note_flow(flow, len(self._waiting))
        self._waiting, self._travel, self._steps = [], 0.0, self._steps + 1
        self._update_tracks()
        if self._steps % TUNING.renew_every_steps == 0:
            self._renew_reference()
        return True

    def hold(self, tracks: Sequence[Track]) -> None:
        """Brings the memory into line with the table, unless it lags behind the newest window."""
        if self._waiting:
            return
        wanted = [track for track in tracks if track.state in _HELD_STATES]
        wanted.sort(key=lambda track: (_PRIORITY[track.origin], track.id not in self._held))
        wanted, spare = wanted[: self._capacity], wanted[self._capacity :]
        self._release_all_but(wanted)
        for track in spare:
            track.is_partly_hidden = False
        changed = [
            t for t in wanted if t.id not in self._held or self._held[t.id][1] is not t.template
        ]
        for track in changed:
            soft = cv2.resize(
                track.template.on_grid(), self._memory.mask_size, interpolation=cv2.INTER_CUBIC
            )
            mask = 0.5 + (soft - 0.5) / np.float32(SOFTNESS)
            is_whole = not track.is_partly_hidden or self._is_all_of(track, mask)
            self._memory.draw(track.id, mask, is_whole=is_whole)
            track.is_partly_hidden, self._held[track.id] = not is_whole, (track, track.template)
        if changed:
            self._renew_reference()

    def _release_all_but(self, tracks: Sequence[Track]) -> None:
        for object_id, (track, _) in list(self._held.items()):
            if track not in tracks:
                del self._held[object_id]
                self._memory.remove(object_id)
                track.is_partly_hidden = False

    def _is_all_of(self, track: Track, mask: Array) -> bool:
        expected = self._memory.shapes.expected[self._memory.ids.index(track.id)]
        return bool(mask.clip(0, 1).sum() >= WHOLE_SHARE * expected.sum())

    def _update_tracks(self) -> None:
        masks, shapes = self._memory.masks, self._memory.shapes
        areas = np.count_nonzero(masks > TUNING.least_cover, axis=(1, 2))
        is_hidden = areas <= TUNING.hidden_share * shapes.expected.sum(axis=(1, 2))
        rest = np.maximum(1 - masks.sum(axis=0), TUNING.least_cover)
        for index, object_id in enumerate(self._memory.ids):
            track, agreed = self._held[object_id]
            if track.template is not agreed:
                # A keyframe has corrected it since the last step.
                continue
            if is_hidden[index]:
                soft = cv2.resize(shapes.expected[index], GRID)
            else:
                soft = cv2.resize(
                    0.5 + (masks[index] - rest) * np.float32(SOFTNESS / 2),
                    GRID,
                    interpolation=cv2.INTER_CUBIC,
                )
            if not (track.origin is Origin.PROMPT or track.state is TrackState.HIDDEN):
                rigid = track.template.on_grid() > 0.5
                if not is_hidden[index] and overlaps(soft > 0.5, rigid)[0] >= TUNING.rigid_iou:
                    track.is_partly_hidden &= bool(shapes.visible[index] <= WHOLE_SHARE)
                    continue
                if not (track.is_partly_hidden or self._has_changed(rigid)):
                    # Nothing has covered or bent it, so it is the network that has strayed.
                    self._held[object_id] = track, None
                    continue
            track.is_partly_hidden = bool(shapes.visible[index] <= WHOLE_SHARE)
            track.state = TrackState.HIDDEN if is_hidden[index] else TrackState.CONFIRMED
            if is_hidden[index]:
                track.drift = max(track.drift, TUNING.drift_share * shapes.blind_travel[index])
            track.template = MaskTemplate.of(soft, track.template)
            self._held[object_id] = track, track.template

    def _has_changed(self, cells: Array) -> bool:
        return self._changed is not None and bool((self._changed & cells).any())

    def _renew_reference(self) -> None:
        hidden = [track.id for track, _ in self._held.values() if track.is_partly_hidden]
        self._memory.take_as_reference(except_for=hidden)


def _joined(windows: list[Window]) -> Window:
    """Several windows look to the network like one in which things moved faster."""
    if len(windows) == 1:
        return windows[0]
    events = join_events([window.events for window in windows])
    return replace(windows[-1], start_us=windows[0].start_us, events=events)


def _clear_beyond_reach(mask: Array, near: Array) -> None:
    x, y, width, height = cv2.boundingRect(near.view(np.uint8))
    reach = TUNING.reach if width else 0
    mask[:, : max(0, x - reach)] = mask[:, x + width + reach :] = 0
    mask[: max(0, y - reach)] = mask[y + height + reach :] = 0
