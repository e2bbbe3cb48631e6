"""Runs one model on one case, and scores each window against the truth.

`evseg evaluate` and the mask and tracking benchmarks all get their scores from `run_case`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.inference.inputs import white_level
from evseg_ros.inference.training_data import frame_digest, picture_digest
from evseg_ros.offline.evaluation.cases import SPARSE, Case, CaseData
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.offline.evaluation.pairing import TruthPairing, recorded_results
from evseg_ros.offline.evaluation.scores import WindowScore, score_tracking, score_window
from evseg_ros.offline.evaluation.vos import SAME_IOU
from evseg_ros.offline.evaluation.worst_windows import WorstWindows
from evseg_ros.pipeline import Pipeline, Result
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from evseg_ros.tracking.prompts import MaskPrompt, settings_to_track
from evseg_ros.windows.synchronizer import Synchronizer

# A frame is dark if its white level is below a tenth of full scale.
_DARK_BELOW = 0.1 * 2**16
# The objects that are there from the start get their ids within this many windows.
_SETTLING_WINDOWS = 4


@dataclass(slots=True)
class WindowRow:
    """The measurements of one window.

    `light` is `lit`, `dark` or `no frame`. `latency_ms` is None if a live node published nothing
    for the window, and `score` is None if the window has no true masks.
    """

    light: str
    events: int
    objects: int
    latency_ms: float | None
    new_ids: int
    id_changes: int
    score: WindowScore | None = None


@dataclass
class CaseRun:
    """The outcome of running one model on one case, with a row for each window.

    `worst` holds the overlap F, the stamp and a base 64 JPEG of each of the worst windows.
    `digests` identify the pictures or frames of the case, if they were asked for.
    """

    case: Case
    rows: list[WindowRow] = field(default_factory=list)
    worst: list[tuple[float, int, str]] = field(default_factory=list)
    error: str = ""
    notices: Sequence[str] = ()
    digests: set[str] = field(default_factory=set)


def run_case(
    case: Case,
    settings: Settings,
    *,
    first_mask: bool = False,
    with_digests: bool = False,
    on_result: Callable[[Result], None] = lambda _: None,
) -> CaseRun:
    """Runs and scores the case. Bad data raises nothing, but sets the run's `error`.

    With `first_mask`, the tracker follows exactly the objects of the first true mask.
    `on_result` is called with the result behind each row.
    """
    cv2.setNumThreads(1)
    run, worst, prompt = CaseRun(case), WorstWindows(), None
    try:
        data = case.load(settings)
        run.notices, prompt = data.notices, data.prompt
        if with_digests:
            run.digests.update(map(picture_digest, case.pictures))
        first = next(data.truths, None)
        if first_mask:
            if not first:
                raise EvsegError("--first-mask needs true masks")
            prompt = MaskPrompt(first.labels, first.stamp_us)
            settings = settings_to_track(prompt, settings)
        pairing, meter = TruthPairing(chain([first] if first else [], data.truths)), _WindowMeter()
        for result, truth in pairing.with_truths(_results(data, settings, prompt)):
            run.rows.append(row := meter.measure(result))
            on_result(result)
            frame = result.window.frame if with_digests and not case.pictures else None
            if frame and (digest := frame_digest(frame)):
                run.digests.add(digest)
            if truth:
                row.score = score_window(truth, result, is_sparse=SPARSE in case.marks)
                worst.consider(row.score.overlap_f, len(run.rows), result, truth)
        if not run.rows:
            raise EvsegError("holds no events or frames that fit the sensor")
        # A live node may have been recorded for only a part of the time.
        tolerated = pairing.paired if data.recorded is None else math.inf
        if first and not (pairing.paired and pairing.unpaired <= tolerated):
            raise EvsegError(
                f"{pairing.unpaired} true masks fall on no window: the first is stamped "
                f"{first.stamp_us} us, and the last window {result.stamp_us}"
            )
    except (EvsegError, OSError) as error:
        run.error = str(error) if case.name in str(error) else f"{case.name}: {error}"
    score_tracking([row.score for row in run.rows if row.score], ids_are_given=prompt is not None)
    run.worst = worst.pictures()
    return run


def _results(data: CaseData, settings: Settings, prompt: MaskPrompt | None) -> Iterator[Result]:
    settings = settings.model_copy(
        update={"events_topic": data.events_topic or settings.events_topic}
    )
    if data.recorded is not None:
        windows = Synchronizer(settings).cut(Rig().sift(data.items))
        yield from recorded_results(windows, data.recorded)
        return
    pipeline = Pipeline(settings)
    if prompt:
        pipeline.perception.prompt(prompt)
    for result in pipeline.run(data.items, ahead=True):
        if result.refusals:
            raise EvsegError(f"the first mask was refused: {result.refusals[0]}")
        yield result


class _WindowMeter:
    """Takes the measurements that need no truth, from one stream's results in order."""

    def __init__(self) -> None:
        self._windows = 0
        self._seen_ids: set[int] = set()
        self._last_masks: Array | None = None

    def measure(self, result: Result) -> WindowRow:
        frame, ids = result.window.frame, {found.id for found in result.objects}
        light = "no frame" if not frame else "dark" if white_level(frame) < _DARK_BELOW else "lit"
        # Half the resolution is enough to tell which mask is which.
        masks, id_changes = result.masks[::2, ::2], 0
        if self._last_masks is not None:
            agreement = overlap(self._last_masks, masks)
            id_changes = sum(
                old_id != new_id and agreement.found_ious[new_id] > SAME_IOU
                for old_id, new_id in agreement.matches.items()
            )
        new_ids = len(ids - self._seen_ids) if self._windows >= _SETTLING_WINDOWS else 0
        self._windows, self._last_masks = self._windows + 1, masks
        self._seen_ids |= ids
        latency_ms = None if np.isnan(result.latency_ms) else result.latency_ms
        return WindowRow(
            light, len(result.window.events), len(ids), latency_ms, new_ids, id_changes
        )
