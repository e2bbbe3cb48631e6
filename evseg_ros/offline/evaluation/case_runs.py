"""Runs one model on one case."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import cv2
import numpy as np

from evseg_ros.errors import EvsegError
from evseg_ros.inference.inputs import white_level
from evseg_ros.inference.training_data import frame_digest, picture_digest
from evseg_ros.offline.evaluation.cases import SPARSE, Case, CaseData, RecordedMask, Truth
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.offline.evaluation.scores import WindowScore, follow, score_window
from evseg_ros.offline.evaluation.vos import SAME_IOU
from evseg_ros.output.overlay import draw_overlay
from evseg_ros.output.page import embedded_jpeg
from evseg_ros.pipeline import Pipeline, Result
from evseg_ros.sensor.data import Size, join_events
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import Settings
from evseg_ros.tracking.prompts import MaskPrompt, settings_to_track
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import WINDOW_US, Window

# Two stamps further apart than this are not of one window.
_REACH_US = WINDOW_US // 2
_OTHER_CLOCK_US = 10_000_000
_DARK_BELOW = 0.1 * 2**16
_SETTLING_WINDOWS = 4
_WORST_KEPT = 3
# Of the windows in such a stretch, only the worst is shown.
_STRETCH_WINDOWS = 10
_PICTURE_WIDTH = 700


@dataclass(slots=True)
class WindowRow:
    """One window. `latency_ms` is None if a live node published nothing for it."""

    light: str
    events: int
    objects: int
    latency_ms: float | None
    new_ids: int
    id_changes: int
    score: WindowScore | None = None


@dataclass
class CaseRun:
    """`worst` has overlap F, the stamp and a JPEG in base 64.

    `digests` identify the pictures or frames of the case, if they were asked for.
    """

    case: Case
    rows: list[WindowRow] = field(default_factory=list)
    worst: list[tuple[float, int, str]] = field(default_factory=list)
    error: str = ""
    notices: Sequence[str] = ()
    digests: set[str] = field(default_factory=set)


def run_trial(
    case: Case, settings: Settings, first_mask: bool = False, with_digests: bool = False
) -> CaseRun:
    """With `first_mask`, the tracker is given the first true mask. It never raises for bad data."""
    cv2.setNumThreads(1)
    trial, worst = CaseRun(case), _Worst()
    try:
        material = case.load(settings)
        if with_digests:
            trial.digests.update(map(picture_digest, case.pictures))
        first = next(material.truths, None)
        prompt = None
        if first_mask:
            if not first:
                raise EvsegError("--first-mask needs true masks")
            prompt = MaskPrompt(first.labels, first.stamp_us)
        trial.notices = material.notices
        topic = {"events_topic": material.events_topic or settings.events_topic}
        results = _results(material, settings.model_copy(update=topic), prompt)
        pairing = _Pairing(chain([first] if first else [], material.truths))
        for row, result, truth in _rows(pairing.with_truths(results)):
            trial.rows.append(row)
            frame = result.window.frame if with_digests and not case.pictures else None
            if frame and (digest := frame_digest(frame)):
                trial.digests.add(digest)
            if truth:
                row.score = score_window(truth, result, is_sparse=SPARSE in case.marks)
                worst.consider(row.score.overlap_f, len(trial.rows), result, truth)
        if not trial.rows:
            raise EvsegError("holds no events or frames that fit the sensor")
        # A live node may have been recorded for only a part of the time.
        tolerated = pairing.used if material.recorded is None else math.inf
        if first and not (pairing.used and pairing.strays <= tolerated):
            raise EvsegError(
                f"{pairing.strays} true masks fall on no window: the first is stamped "
                f"{first.stamp_us} us, and the last window {result.stamp_us}"
            )
    except (EvsegError, OSError) as error:
        trial.error = str(error) if case.name in str(error) else f"{case.name}: {error}"
    follow([row.score for row in trial.rows if row.score], ids_are_given=first_mask)
    trial.worst = worst.pictures()
    return trial


def _results(material: CaseData, settings: Settings, prompt: MaskPrompt | None) -> Iterator[Result]:
    if material.recorded is not None:
        windows = Synchronizer(settings).cut(Rig().sift(material.items))
        yield from _as_recorded(windows, material.recorded)
        return
    pipeline = Pipeline(settings_to_track(prompt, settings) if prompt else settings)
    if prompt:
        pipeline.perception.prompt(prompt)
    for result in pipeline.run(material.items, ahead=True):
        if result.refusals:
            raise EvsegError(f"the first mask was refused: {result.refusals[0]}")
        yield result


def _as_recorded(windows: Iterator[Window], masks: Iterator[RecordedMask]) -> Iterator[Result]:
    """A window that the node missed keeps the mask before it, as a subscriber would."""

    def result_of(window: Window, mask: RecordedMask) -> Result:
        if mask.labels.shape != window.size.shape:
            raise EvsegError(f"the recorded masks are not of the sensor's size, {window.size}")
        latency_ms = (mask.received_ns - mask.stamp_ns) / 1e6
        return replace(Result.of_masks(window, mask.labels), latency_ms=latency_ms)

    upcoming, last, window = next(masks, None), None, None
    for window in windows:
        is_new = False
        while upcoming and upcoming.stamp_ns <= window.host_ns + 1000 * _REACH_US:
            if upcoming.stamp_ns > window.host_ns - 1000 * _REACH_US:
                last, is_new = result_of(window, upcoming), True
            upcoming = next(masks, None)
        # The recording of masks may start after the camera's, and end before it.
        if last and (is_new or upcoming):
            yield last if is_new else replace(last, window=window, latency_ms=float("nan"))
    if window and not last:
        raise EvsegError("no recorded mask has a window's stamp: replay with use_sim_time:=true")
    # With no camera data, the masks themselves mark the windows.
    for mask in chain([upcoming], masks) if upcoming and not window else ():
        end_us, size = mask.stamp_ns // 1000, Size(*mask.labels.shape[::-1])
        blank = Window(end_us - WINDOW_US, end_us, size, join_events([]), None, 0, mask.stamp_ns)
        yield result_of(blank, mask)


class _Pairing:
    """`used` counts the windows that got a truth, and `strays` the truths near no window."""

    def __init__(self, truths: Iterator[Truth]) -> None:
        self._truths = truths
        self.used = self.strays = 0

    def with_truths(self, results: Iterable[Result]) -> Iterator[tuple[Result, Truth | None]]:
        """Truth is on the sensor's clock, as frames are, unless it is far nearer to ROS time."""
        upcoming, is_in_ros_time = next(self._truths, None), None
        for result in results:
            times_us, nearest = (result.stamp_us, result.window.host_ns // 1000), None
            if upcoming and is_in_ros_time is None:
                to_sensor, to_ros = (abs(upcoming.stamp_us - each) for each in times_us)
                is_in_ros_time = to_ros + _OTHER_CLOCK_US < to_sensor
            now_us, least_us = times_us[bool(is_in_ros_time)], _REACH_US + 1
            while upcoming and upcoming.stamp_us <= now_us + _REACH_US:
                apart_us = abs(upcoming.stamp_us - now_us)
                self.strays += apart_us > _REACH_US
                if apart_us < least_us:
                    nearest, least_us = upcoming, apart_us
                upcoming = next(self._truths, None)
            self.used += nearest is not None
            yield result, nearest
        self.strays += bool(upcoming) + sum(1 for _ in self._truths)


def _rows(
    pairs: Iterable[tuple[Result, Truth | None]],
) -> Iterator[tuple[WindowRow, Result, Truth | None]]:
    seen: set[int] = set()
    before = None
    for index, (result, truth) in enumerate(pairs):
        frame, ids, coarse = (
            result.window.frame,
            {o.id for o in result.objects},
            result.masks[::2, ::2],
        )
        light = "no frame" if not frame else "dark" if white_level(frame) < _DARK_BELOW else "lit"
        changes = 0
        if before is not None:
            since = overlap(before, coarse)
            changes = sum(
                a != b and since.found_ious[b] > SAME_IOU for a, b in since.matches.items()
            )
        new_ids = len(ids - seen) if index >= _SETTLING_WINDOWS else 0
        latency_ms = None if np.isnan(result.latency_ms) else result.latency_ms
        yield (
            WindowRow(light, len(result.window.events), len(ids), latency_ms, new_ids, changes),
            result,
            truth,
        )
        seen |= ids
        before = coarse


class _Worst:
    def __init__(self) -> None:
        self._by_stretch: dict[int, tuple[float, Result, Truth]] = {}

    def consider(self, score: float, index: int, result: Result, truth: Truth) -> None:
        kept, stretch = self._by_stretch, index // _STRETCH_WINDOWS
        if stretch not in kept or score < kept[stretch][0]:
            kept[stretch] = score, result, truth
        if len(kept) > _WORST_KEPT:
            del kept[max(kept, key=lambda each: kept[each][0])]

    def pictures(self) -> list[tuple[float, int, str]]:
        pictures = []
        for score, result, truth in self._by_stretch.values():
            panels = (result, Result.of_masks(result.window, truth.labels))
            left, right = (draw_overlay(each, with_grasps=False) for each in panels)
            both = np.hstack([left, np.full_like(left[:, :4], 255), right])
            scale = min(1, _PICTURE_WIDTH / both.shape[1])
            both = cv2.resize(both, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            pictures.append((score, result.stamp_us, embedded_jpeg(both)))
        return pictures
