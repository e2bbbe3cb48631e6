"""Runs the detector on keyframes in a worker, and brings what it finds forward to the present."""

import time
from collections import deque
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.detector import Detection, Detector
from evseg_ros.inference.inputs import InputEncoder
from evseg_ros.inference.presence import Presence
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking.changes import ChangeDetector
from evseg_ros.tracking.image_quality import image_quality
from evseg_ros.tracking.motion import HISTORY_WINDOWS, MotionEstimator
from evseg_ros.tracking.pyramids import GRID
from evseg_ros.tracking.schedule import TUNING as SCHEDULE
from evseg_ros.tracking.schedule import KeyframeSchedule
from evseg_ros.tracking.table import Detections
from evseg_ros.tracking.templates import MaskTemplate, masks_of_logits
from evseg_ros.windows.window import MAX_FRAME_AGE_US, WINDOW_US, Window

# A known object is kept down to this share of the score that a new one needs.
_KEEP_SCORE_SHARE = 0.7
# A user who clicks has said that there is an object, so a low score will do.
_CLICKED_MIN_SCORE = 0.06
# Live, the window in which a detection is due waits this long for it.
_LIVE_WAIT_S = 0.02
_NOWHERE, _EVERYWHERE = np.zeros(GRID.shape, bool), np.ones(GRID.shape, bool)


@dataclass
class _Job:
    """The maps are as in `Detections`, but where things were in the keyframe."""

    future: Future[tuple[Detection, list[MaskTemplate], float]]
    windows_left: int
    stamp_us: int
    pose: Array
    quality: float
    is_new: Array
    is_changed: Array
    has_new_events: Array


class KeyframeDetector:
    """Takes the windows of one stream in order, each after `motion` has taken it.

    A detection takes effect `detection_windows` after its keyframe, however long it took, so that
    a rerun gives the same masks. Only if it `is_live` does a late one take effect later.
    `worker_s` adds up the worker's time.
    """

    def __init__(
        self,
        detector: Detector,
        worker: Executor,
        settings: InferenceSettings,
        motion: MotionEstimator,
        changes: ChangeDetector,
        *,
        is_live: bool,
    ) -> None:
        self._detector, self._worker, self._settings = detector, worker, settings
        self._motion, self._changes, self._is_live = motion, changes, is_live
        self._schedule, self._presence = KeyframeSchedule(), Presence(settings)
        self._recent: deque[Window] = deque(maxlen=MAX_FRAME_AGE_US // WINDOW_US + 2)
        self._job: _Job | None = None
        self._last_pose: Array | None = None
        self.worker_s = 0.0
        self.has_changes = False

    def note_window(self, window: Window, *, is_moving: bool) -> None:
        self._recent.append(window)
        self._schedule.note_window(is_moving=is_moving)
        if self._job:
            self._job.windows_left -= 1

    def begin_if_due(self) -> None:
        """Starts a detection if the worker is free and the newest window is worth it."""
        if self._job:
            return
        window, motion = self._recent[-1], self._motion
        changes = self._changes.in_frame(), self._changes.in_events()
        changed_cells = max(0 if c is None else int(np.count_nonzero(c)) for c in changes)
        self.has_changes = changed_cells >= SCHEDULE.changed_cells
        quality = image_quality(window, motion)
        if not self._schedule.is_due(motion.travel, quality, changed_cells):
            return
        min_score = _KEEP_SCORE_SHARE * self._settings.score_threshold
        future = self._worker.submit(_detect, self._detector, tuple(self._recent), min_score)
        # There is nothing to show before the first detection, so that one is not put off.
        windows, is_new = 0, _EVERYWHERE
        if self._last_pose is not None:
            windows, is_new = self._settings.detection_windows, ~self._moved(_EVERYWHERE, self._last_pose)
        is_changed, has_new_events = (_NOWHERE if c is None else _grown(c) for c in changes)
        facts = window.end_us, motion.pose, quality, is_new, is_changed, has_new_events
        self._job, self._last_pose = _Job(future, windows, *facts), motion.pose
        self._changes.note_keyframe()

    def take_if_due(self) -> Detections | None:
        job = self._job
        if job is None or job.windows_left > 0:
            return None
        if self._is_live and not wait([job.future], 0 if job.windows_left else _LIVE_WAIT_S).done:
            return None
        self._job = None
        detection, templates, seconds = job.future.result()
        self.worker_s += seconds
        if self._recent[-1].end_us - job.stamp_us >= HISTORY_WINDOWS * WINDOW_US:
            # The motion since so old a keyframe is no longer known.
            return None
        count = len(self._presence.admit(detection.candidates).scores)
        self._motion.carry(templates[:count], job.stamp_us)
        maps = _EVERYWHERE, job.is_new, job.is_changed, job.has_new_events
        return Detections(
            templates[:count],
            detection.candidates.scores[:count].tolist(),
            detection.class_names[:count],
            job.quality,
            *(self._moved(cells, job.pose) for cells in maps),
        )

    def propose(self) -> tuple[Detection, list[MaskTemplate]]:
        """Finds whatever might be an object in the newest window, at once."""
        return _detect(self._detector, tuple(self._recent), _CLICKED_MIN_SCORE)[:2]

    def _moved(self, cells: Array, pose: Array) -> Array:
        """Moves a map with the scene, from when that had this pose."""
        if cells is _NOWHERE:
            return cells
        matrix = (self._motion.pose @ cv2.invert(pose)[1])[:2]
        return cv2.warpAffine(cells.view(np.uint8), matrix, GRID, flags=cv2.INTER_NEAREST).view(bool)


def _detect(
    detector: Detector, windows: tuple[Window, ...], min_score: float
) -> tuple[Detection, list[MaskTemplate], float]:
    """Looks at the last of the windows, and also returns the seconds that it took."""
    started, encoder = time.thread_time(), InputEncoder(detector.model.input_size)
    for window in windows:
        encoder.remember(window)
    detection = detector.detect(encoder.encode(windows[-1]), min_score)
    templates = [MaskTemplate.of(mask) for mask in masks_of_logits(detection.candidates.logits)]
    return detection, templates, time.thread_time() - started


def _grown(cells: Array) -> Array:
    """Changes are found with a cell of slack, which this gives back."""
    return cv2.dilate(cells.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
