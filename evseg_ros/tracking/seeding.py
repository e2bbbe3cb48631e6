"""Lets the segmenter seed the tracker, admit new objects and correct its drift."""

from typing import NamedTuple

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.identities import KEEP_SCORE_SHARE, Identities
from evseg_ros.inference.proposals import Candidates
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking.lookout import Look, logits_of
from evseg_ros.tracking.pairing import Pair, pair_up
from evseg_ros.tracking.roster import Roster
from evseg_ros.tracking.tracks import Origin, Track

_BAD_VIEW_MARGIN = 0.1
_PROMPT_IOU = 0.6
# A user's mask is corrected only by one that is nearly the same.
_CONFIRMING_IOU = 0.6
# A view is good enough to overrule another that was at most this much clearer.
_CLARITY_SHARE = 0.6
# What a score loses at each look of the segmenter: with age, and when a good view lacks it.
_AGEING = 0.03
_MISSED_SHARE = 0.65
_CORRECTION_SHARE = 0.7
_MAX_CLAIMED_SHARE = 0.35
_SURE_SCORE = 0.6


class Untracked(NamedTuple):
    id: int
    score: float
    class_name: str
    mask: Array


class Seeding:
    """`overflow` has the objects that there is no room to track. While `is_unsettled`, the next
    look should not wait.
    """

    def __init__(self, roster: Roster, settings: InferenceSettings) -> None:
        self._roster, self._settings = roster, settings
        # Gives ids to objects that are not tracked yet, and to those that there is no room for.
        self.identities = Identities(settings, reserved=roster.tracks)
        self.forget()

    def forget(self) -> None:
        self.identities.forget()
        self._seen_last_time: set[int] = set()
        self.overflow: list[Untracked] = []
        self.is_unsettled = False

    def reconcile(self, look: Look) -> None:
        """Its masks must have been brought up to date."""
        found, clarity = look.findings.masks, look.clarity
        pairs = pair_up(found, self._roster)
        for track in list(self._roster.tracks.values()):
            if pair := pairs.get(track.id):
                track.class_name = look.findings.class_names[pair.candidate]
                score = float(look.findings.scores[pair.candidate])
                self._correct(track, pair, found[pair.candidate], score, clarity)
            else:
                self._doubt(track, clarity)
        if not self._settings.auto_seed:
            return

        claimed = self._roster.memory.masks.sum(axis=0)
        paired = {pair.candidate for pair in pairs.values()}
        new = [
            index
            for index, mask in enumerate(found)
            # One that has since moved out of the picture is empty.
            if index not in paired
            and mask.max() > 0.5
            and np.vdot(mask, claimed) <= _MAX_CLAIMED_SHARE * mask.sum()
        ]
        self._admit(look, new, 1 - claimed)

    def _correct(self, track: Track, pair: Pair, mask: Array, score: float, clarity: float) -> None:
        roster = self._roster
        own = roster.memory.masks[roster.memory.ids.index(track.id)]
        track.score = max(track.score - _AGEING, min(track.score, score))
        if track.origin is Origin.PROMPT and track.is_confirmed is None:
            track.is_confirmed = pair.iou >= _CONFIRMING_IOU
        if not track.is_confirmed and not track.hidden_windows:
            return
        if not track.is_whole:
            roster.redraw(track, mask, is_whole=pair.is_whole)
        elif (
            score >= track.score
            and (
                clarity >= _CLARITY_SHARE * track.clarity or score > track.score + _BAD_VIEW_MARGIN
            )
            and (track.origin is not Origin.PROMPT or pair.iou >= _PROMPT_IOU)
        ):
            roster.redraw(track, own + _CORRECTION_SHARE * (mask - own))
            track.score, track.clarity = score, clarity

    def _doubt(self, track: Track, clarity: float) -> None:
        """Retires what a good view keeps failing to show: a mistake, or a thing taken away."""
        track.is_confirmed = bool(track.is_confirmed)
        if track.origin is Origin.PROMPT or track.hidden_windows:
            return
        if clarity >= _CLARITY_SHARE * track.clarity and track.is_whole:
            track.score *= _MISSED_SHARE
            if track.score < KEEP_SCORE_SHARE * self._settings.score_threshold:
                self._roster.remove(track.id)

    def _admit(self, look: Look, indices: list[int], free: Array) -> None:
        """A doubtful object must be seen twice running, unless nothing is tracked yet."""
        roster, found = self._roster, look.findings
        best_clarity = max((each.clarity for each in roster.tracks.values()), default=0)
        is_good_view, is_empty = look.clarity >= _CLARITY_SHARE * best_clarity, not roster.tracks
        candidates = Candidates(found.scores[indices], logits_of(found.masks[indices]))
        newcomers = self.identities.assign(candidates, look.elapsed_windows)
        seen_before, self._seen_last_time = self._seen_last_time, {each.id for each in newcomers}
        # Never twice running, or a mark that comes and goes would keep the segmenter busy.
        may_hurry = is_good_view and not self.is_unsettled
        self.overflow, self.is_unsettled = [], is_empty
        for each in newcomers:
            index = indices[each.index]
            is_sure, is_again = each.score >= _SURE_SCORE, each.id in seen_before
            name, mask = found.class_names[index], found.masks[index] * free
            if not (is_empty or ((is_sure or is_again) if is_good_view else is_sure and is_again)):
                self.is_unsettled |= may_hurry
            elif len(roster.tracks) < roster.capacity:
                self.identities.release(each.id)
                roster.add(Track(each.id, Origin.SEGMENTER, each.score, look.clarity, name), mask)
            else:
                self.overflow.append(Untracked(each.id, each.score, name, mask))
                self.is_unsettled = True
