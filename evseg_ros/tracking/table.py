"""The track table. It owns the ids, and weighs what each keyframe says about each object."""

from dataclasses import dataclass, replace

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking.association import SAME_SHAPE_IOU, Match, associate, overlaps
from evseg_ros.tracking.correction import correct_mask
from evseg_ros.tracking.detections import Detections
from evseg_ros.tracking.templates import MaskTemplate, masks_on_grid
from evseg_ros.tracking.tracks import MAX_ID, Origin, Track, TrackState


@dataclass(frozen=True)
class Tuning:
    """These were tuned on ten swaying photos, lit, dark and blurred."""

    # A track that is not reported keeps its id for this long. A user's own keeps it for longer.
    timeout_s: float = 2.0
    prompt_timeout_s: float = 10.0
    # Evidence halves in this time, and whenever the view has moved by so many cells.
    halving_s: float = 3.0
    halving_cells: float = 40.0
    # A track is reported once its support reaches the first share, until it falls to the second.
    confirming_support: float = 0.55
    losing_support: float = 0.35
    # Its support times its score must reach `score_threshold`, and stay above this share of it.
    losing_belief: float = 0.5
    # A detection with this score, in a free place, counts as much as all keyframes that lacked it.
    sure_score: float = 0.6
    # Events show only the edges that cross the motion, so a miss counts only as far as the
    # frame is sharp, but at least by this share.
    blurred_miss_share: float = 0.4
    # If this share of a mask has changed, all earlier evidence about it is void.
    changed_share: float = 0.25
    # A user's mask loses this much of its score at each keyframe, down to the detector's score.
    prompt_ageing: float = 0.03
    # A track may stray by this share of the view's move.
    drift_share: float = 0.2
    # A detection is no new object if this share of it lies on a mask that a user chose.
    claimed_share: float = 0.35
    # A sharp keyframe of the large model counts as much as so many of the small one's.
    large_weight: float = 8.0
    # It says nothing about a mask of which this share has changed since.
    outdated_share: float = 0.15


TUNING = Tuning()
_MIN_CELLS_IN_VIEW = 2
# A keyframe that makes up less of a track's evidence than this does not change its class.
_NAMING_RATE = 0.2


class TrackTable:
    """Holds all tracks. Its clock counts only the time in which the camera showed something."""

    def __init__(self, settings: InferenceSettings) -> None:
        self._settings = settings
        self.tracks: list[Track] = []
        self.now_s = self._evidence = 0.0
        self._last_id = 0

    def clear(self) -> None:
        """Ids go on counting, so that none stands for two objects."""
        self.tracks, self._evidence = [], 0.0

    def void_evidence(self) -> None:
        self._evidence = 0.0
        for track in self.tracks:
            track.evidence = 0.0

    @property
    def is_unsettled(self) -> bool:
        """Whether the last keyframe showed an object in a place that had just changed."""
        return any(track.is_reported and track.unchanged < 0.5 for track in self.tracks)

    def find(self, object_id: int) -> Track | None:
        return next((track for track in self.tracks if track.id == object_id != 0), None)

    def templates(self) -> tuple[list[MaskTemplate], list[MaskTemplate]]:
        """Returns the templates whose own motion can be seen, and those that go with the scene."""
        visible: list[MaskTemplate] = []
        others = [track.whole for track in self.tracks if track.whole]
        for track in self.tracks:
            is_visible = track.state is TrackState.CONFIRMED and track.template.is_in_view
            (visible if is_visible else others).append(track.template)
        return visible, others

    def add(self, track: Track) -> None:
        """Confirms the track. If it brings an id, it replaces the track that had it."""
        self.tracks = [other for other in self.tracks if not other.id or other.id != track.id]
        self.tracks.append(track)
        self._confirm(track)

    def note_time(self, seconds: float, cells: float) -> None:
        """Ages all tracks by a window, in which the view moved by so many cells."""
        self.now_s += seconds
        fading = 0.5 ** (seconds / TUNING.halving_s + cells / TUNING.halving_cells)
        self._evidence *= fading
        for track in self.tracks:
            track.evidence *= fading
            track.drift += TUNING.drift_share * cells
        self.tracks = [track for track in self.tracks if not self._has_expired(track)]

    def update(self, detections: Detections) -> None:
        weight = detections.quality + 1e-6
        if detections.is_large:
            weight *= 1 + (TUNING.large_weight - 1) * detections.sharpness
        miss_weight = weight * max(detections.sharpness, TUNING.blurred_miss_share)
        found, masks = (
            masks_on_grid(templates) > 0.5
            for templates in (detections.templates, [track.template for track in self.tracks])
        )
        outdated_found, outdated_tracks = (_outdated(cells, detections) for cells in (found, masks))
        found, masks = found & detections.is_seen, masks & detections.is_seen
        matches = associate(found, masks, self.tracks)
        for index, (track, cells) in enumerate(zip(self.tracks, masks, strict=True)):
            match = matches.get(index)
            if index in outdated_tracks or (match and match.detection in outdated_found):
                continue
            if match:
                shown = found[match.detection] if track.may_be_covered else cells
                self._note_match(track, shown, match, detections, weight)
            else:
                self._note_miss(track, cells, detections, miss_weight)
        if self._settings.auto_seed or self._settings.mode != "egmm":
            unmatched = set(range(len(found))) - {match.detection for match in matches.values()}
            self._admit(detections, sorted(unmatched - outdated_found), found, masks, weight)
        self._evidence += miss_weight

    def _note_match(
        self, track: Track, cells: Array, match: Match, detections: Detections, weight: float
    ) -> None:
        """`cells` are those of the detection if the track may be covered, and else its own."""
        is_cut = track.template.is_cut or detections.templates[match.detection].is_cut
        match = match._replace(is_same_shape=match.is_same_shape and not is_cut)
        track.unchanged = _unchanged(cells, detections.is_changed)
        if not (match.is_same_shape and track.state is TrackState.CONFIRMED):
            track.evidence *= track.unchanged
        rate = weight / (weight + track.evidence)
        track.evidence += weight
        track.support += rate * (1 - track.support)
        track.large_share += rate * (detections.is_large - track.large_share)
        if track.is_detectable is None:
            track.is_detectable = match.iou >= SAME_SHAPE_IOU
        score = detections.scores[match.detection]
        if track.origin is Origin.PROMPT:
            track.score = max(track.score - TUNING.prompt_ageing, min(track.score, score))
        else:
            track.score += rate / track.support * (score - track.score)
        if rate >= _NAMING_RATE or not track.class_name:
            track.class_name = detections.class_names[match.detection] or track.class_name
        track.seen_s, track.drift = self.now_s, 0.0
        state = track.state
        self._review(track)
        if track.state is not TrackState.LOST or match.is_same_shape:
            correct_mask(track, state, match, detections, rate)

    def _note_miss(self, track: Track, cells: Array, detections: Detections, weight: float) -> None:
        track.is_detectable = bool(track.is_detectable)
        is_in_view = np.count_nonzero(cells) >= _MIN_CELLS_IN_VIEW
        unchanged, track.unchanged = track.unchanged, 1.0
        if (
            is_in_view
            and track.origin is not Origin.PROMPT
            and track.state is not TrackState.HIDDEN
        ):
            # A mask that the picture's edge cut has been extended over cells that no earlier
            # keyframe saw, so those keyframes are no evidence for it there.
            is_void = detections.is_changed | (detections.is_new & track.template.is_cut)
            track.evidence *= min(_unchanged(cells, is_void), unchanged)
            track.support *= track.evidence / (track.evidence + weight)
            track.evidence += weight
            self._review(track)
            if track.state is TrackState.LOST and track.whole and track.template.is_in_view:
                # Whatever covered it may have dragged its mask along, or left only a sliver.
                track.template = replace(track.whole)

    def _admit(
        self, detections: Detections, indices: list[int], found: Array, masks: Array, weight: float
    ) -> None:
        """Earlier keyframes count against a new object, unless they could not have shown it."""
        indices = [i for i in indices if detections.scores[i] >= self._settings.score_threshold]
        if not indices:
            return
        within = overlaps(found, masks)[1]
        claimed = within @ [track.origin is not Origin.DETECTOR for track in self.tracks]
        covered = within @ [track.state is TrackState.CONFIRMED for track in self.tracks]
        is_news = detections.is_changed | detections.is_new | detections.has_new_events
        for index in indices:
            score, cells = detections.scores[index], found[index]
            if claimed[index] > TUNING.claimed_share:
                continue
            evidence, unchanged = self._evidence, _unchanged(cells, detections.is_changed)
            if covered[index] <= TUNING.claimed_share:
                evidence *= _unchanged(cells, is_news)
                if score >= TUNING.sure_score:
                    evidence = min(evidence, weight / 2)
            else:
                evidence *= unchanged
            track = Track(
                detections.templates[index], score, self.now_s, detections.class_names[index]
            )
            track.evidence, track.support = evidence + weight, weight / (evidence + weight)
            track.unchanged, track.large_share = unchanged, float(detections.is_large)
            self.tracks.append(track)
            self._review(track)

    def _review(self, track: Track) -> None:
        belief, needed = track.support * track.score, self._settings.score_threshold
        is_sure = track.support >= TUNING.confirming_support and belief >= needed
        is_doubtful = (
            track.support < TUNING.losing_support or belief < TUNING.losing_belief * needed
        )
        if track.origin is Origin.PROMPT or is_sure:
            self._confirm(track)
        elif is_doubtful and track.state is TrackState.CONFIRMED:
            track.state = TrackState.LOST

    def _confirm(self, track: Track) -> None:
        track.state = TrackState.CONFIRMED
        while not track.id:
            self._last_id = self._last_id % MAX_ID + 1
            track.id = 0 if self.find(self._last_id) else self._last_id

    def _has_expired(self, track: Track) -> bool:
        is_prompted = track.origin is Origin.PROMPT
        timeout_s = TUNING.prompt_timeout_s if is_prompted else TUNING.timeout_s
        return self.now_s - track.seen_s > timeout_s


def _outdated(masks: Array, detections: Detections) -> set[int]:
    """Returns the indices of the masks that the keyframe is too old to judge.

    Those are the ones that have changed since, or that were largely out of its view.
    """
    if not detections.is_large:
        return set()
    shares = overlaps(masks, np.array([detections.is_outdated | ~detections.is_seen]))[1][:, 0]
    return set(np.flatnonzero(shares > TUNING.outdated_share).tolist())


def _unchanged(cells: Array, is_changed: Array) -> float:
    """Returns the share of earlier evidence about these cells that still holds."""
    share = int(np.count_nonzero(cells & is_changed)) / max(int(np.count_nonzero(cells)), 1)
    return float(max(1 - share / TUNING.changed_share, 0) ** 2)
