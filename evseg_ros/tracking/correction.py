"""Corrects a track's mask by the detection that it was matched to."""

from dataclasses import dataclass, replace

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.tracking.association import SAME_SHAPE_IOU, Match
from evseg_ros.tracking.detections import Detections
from evseg_ros.tracking.flow_fits import shift
from evseg_ros.tracking.templates import MaskTemplate, masks_on_grid
from evseg_ros.tracking.tracks import Origin, Track, TrackState


@dataclass(frozen=True)
class Tuning:
    """These were tuned on swaying photos, and on a camera that circles rendered objects."""

    # A mask takes the place of a detection of its shape so many times as fast as its outline.
    position_gain: float = 2.5
    # If its place has changed, it takes at least this share of the outline.
    changed_rate: float = 0.5
    # An outline changes as the camera goes round it, so a sharp detection that overlaps a mask this
    # well always makes up this share of it.
    sharp_iou: float = 0.4
    sharp_rate: float = 0.7
    # A mask is the large model's while this share of its evidence is. The small model then changes
    # its outline only if the two overlap this well.
    large_share: float = 0.4
    agreeing_iou: float = 0.7
    # A detection of the large model that agrees so well with a mask makes up at most this share.
    agreeing_large_rate: float = 0.5
    # A detection shows all of an object if it has this share of its area.
    whole_share: float = 0.92


TUNING = Tuning()


def correct_mask(
    track: Track, state: TrackState, match: Match, detections: Detections, rate: float
) -> None:
    """`state` is the track's before the match, and `rate` the keyframe's share of its evidence."""
    detection, seen = detections.templates[match.detection], detections.is_seen
    if track.origin is Origin.PROMPT and state is not TrackState.HIDDEN:
        # A user's mask gives way only to one that is much the same, and has as good a score.
        is_better = (
            match.iou >= SAME_SHAPE_IOU and detections.scores[match.detection] >= track.score
        )
        if not (track.is_detectable and (is_better or track.is_partly_hidden)):
            return
        rate = max(rate, TUNING.sharp_rate)
    is_overruled = track.large_share > TUNING.large_share and not detections.is_large
    if is_overruled and match.iou < TUNING.agreeing_iou:
        rate = 0.0
    elif match.iou >= TUNING.sharp_iou:
        rate = max(rate, TUNING.sharp_rate * detections.quality**2)
    if state is TrackState.TENTATIVE:
        track.template.velocity = detection.velocity

    if state in (TrackState.HIDDEN, TrackState.LOST) or track.is_partly_hidden:
        track.template = detection
    elif match.is_same_shape:
        # The place drifts faster than the shape does, and blending two places would blur it.
        gain = 1 - track.unchanged * max(1 - rate * TUNING.position_gain, 0)
        if detections.is_large and match.iou >= TUNING.agreeing_iou:
            # Its detection has been carried a long way, so the mask's own place is the surer.
            gain, rate = 0.0, min(rate, TUNING.agreeing_large_rate)
        track.template.pose = shift(gain * match.step) @ track.template.pose
        detection.pose = shift((gain - 1) * match.step) @ detection.pose
        rate = max(rate, TUNING.changed_rate * (1 - track.unchanged))
        track.template = _blend(track.template, detection, seen * np.float32(rate))
    else:
        rates = np.maximum(np.float32(rate), detections.is_changed)
        rates = np.maximum(rates, detections.is_new) if track.template.is_cut else rates * seen
        track.template = _blend(track.template, detection, rates)
    is_all_of_it = track.template.area >= TUNING.whole_share * (
        track.whole.area if track.whole else 0
    )
    if is_all_of_it or track.unchanged == 1:
        track.whole = replace(track.template)


def _blend(template: MaskTemplate, detection: MaskTemplate, rates: Array) -> MaskTemplate:
    mask, found = masks_on_grid([template, detection])
    return MaskTemplate.of(mask + rates * (found - mask), template)
