"""A clip that is filmed once, and then scored as a case for each of several methods."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cases.scoring import score_case
from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.offline.evaluation.case_runs import WindowRow
from evseg_ros.offline.evaluation.cases import Case, CaseData, RecordedMask, Truth
from evseg_ros.offline.evaluation.scores import WindowScore
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.settings import Settings
from evseg_ros.tracking.prompts import MaskPrompt
from evseg_ros.windows.window import WINDOW_US


class ClipRun(NamedTuple):
    """The evaluator's row and the reported (H, W) masks for each window of a clip."""

    rows: list[WindowRow]
    masks: list[Array]

    @property
    def scores(self) -> list[WindowScore]:
        return [row.score for row in self.rows if row.score]


@dataclass(frozen=True)
class Clip:
    """A filmed stream, with a true mask for each window in order.

    If there is a `prompt`, the tracker follows its objects and looks for no others.
    """

    items: list[EventBatch | Frame]
    truths: list[Truth]
    prompt: MaskPrompt | None = None

    def prompted(self) -> "Clip":
        """Returns the clip with its first true mask given. Only that mask's objects are scored."""
        first = self.truths[0]
        given_ids = np.unique(first.labels)
        truths = [
            Truth(truth.stamp_us, truth.labels * np.isin(truth.labels, given_ids))
            for truth in self.truths
        ]
        return replace(self, truths=truths, prompt=MaskPrompt(first.labels, first.stamp_us))

    def score(self, settings: Settings) -> ClipRun:
        """Runs the pipeline on the clip, and scores it."""
        data = CaseData(self.items, iter(self.truths), prompt=self.prompt)
        return self._score(data, settings.model_copy(update={"auto_seed": self.prompt is None}))

    def score_masks(self, masks: Sequence[Array]) -> ClipRun:
        """Scores the masks that another method gave, of which there is one for each window."""
        recorded = (
            RecordedMask(1000 * truth.stamp_us, 1000 * truth.stamp_us, labels)
            for truth, labels in zip(self.truths, masks, strict=True)
        )
        data = CaseData((), iter(self.truths), recorded, prompt=self.prompt)
        return self._score(data, Settings())

    def _score(self, data: CaseData, settings: Settings) -> ClipRun:
        masks: list[Array] = []
        case = Case("the clip", "clips", lambda _: data)
        run = ClipRun(score_case(case, settings, lambda result: masks.append(result.masks)), masks)
        # The benchmarks find a window by the index of its true mask.
        if not len(run.rows) == len(run.scores) == len(self.truths):
            raise EvsegError("the clip's windows do not pair one to one with its true masks")
        return run


def window_ends_us(windows: int) -> range:
    return range(WINDOW_US, (windows + 1) * WINDOW_US, WINDOW_US)


def numbered_truths(labels: Iterable[Array]) -> list[Truth]:
    """Stamps the first (H, W) labels with the end of the first window, and so on."""
    return [Truth(number * WINDOW_US, image) for number, image in enumerate(labels, start=1)]
