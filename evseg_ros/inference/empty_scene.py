"""Decides whether the view holds any object at all.

Taken alone, a mark on a bare table scores as well as a real object in the dark or in clutter. But
such a mark usually has no other candidates around it, so the gate judges all candidates together.
"""

import numpy as np

from evseg_ros.inference.proposals import MaskCandidates
from evseg_ros.settings import InferenceSettings

_JOINT_SCORE_NORM = 3
# The corner of a bin or table, cut off by the picture's edge, looks like part of an object.
_CUT_OFF_WEIGHT = 0.8
# A view that is occupied stays so while its joint score reaches this share of the threshold.
_HYSTERESIS_SHARE = 0.8


class EmptySceneGate:
    def __init__(self, settings: InferenceSettings) -> None:
        self._settings = settings
        self._is_occupied = False

    def admit(self, candidates: MaskCandidates) -> MaskCandidates:
        """Returns all of a keyframe's candidates, or none if their joint score is too low."""
        logits = candidates.logits
        edges = np.hstack([logits[:, 0], logits[:, -1], logits[:, :, 0], logits[:, :, -1]])
        weights = np.where((edges > 0).any(axis=1), _CUT_OFF_WEIGHT, 1)
        joint_score = ((candidates.scores * weights) ** _JOINT_SCORE_NORM).sum() ** (
            1 / _JOINT_SCORE_NORM
        )
        needed = self._settings.scene_threshold * (_HYSTERESIS_SHARE if self._is_occupied else 1)
        self._is_occupied = bool(joint_score >= needed)
        return (
            candidates if self._is_occupied else MaskCandidates(candidates.scores[:0], logits[:0])
        )
