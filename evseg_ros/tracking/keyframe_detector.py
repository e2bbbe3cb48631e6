"""Runs the detector on keyframes in a worker, and brings what it finds forward to the present."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass

import numpy as np

from evseg_ros.inference.detector import Detection, Detector
from evseg_ros.inference.inputs import InputEncoder
from evseg_ros.inference.presence import Presence
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking.changes import ChangeDetector, Marks, moved
from evseg_ros.tracking.detections import Detections
from evseg_ros.tracking.image_quality import image_quality, sharpness
from evseg_ros.tracking.motion import HISTORY_WINDOWS, MotionEstimator
from evseg_ros.tracking.pyramids import GRID
from evseg_ros.tracking.schedule import KeyframeSchedule
from evseg_ros.tracking.templates import MaskTemplate, masks_of_logits
from evseg_ros.windows.window import MAX_FRAME_AGE_US, WINDOW_US, Window

# A known object is kept down to this share of the score that a new one needs.
_KEEP_SCORE_SHARE = 0.7
# A user who clicks has said that there is an object, so a low score will do.
_CLICKED_MIN_SCORE = 0.06
# A detection that is due gets this long, and as long again until `must_hurry` is true.
_WAIT_S = 0.002
_EVERYWHERE = np.ones(GRID.shape, bool)


@dataclass
class _Job:
    """The marks are as in `Detections`."""

    future: Future[tuple[Detection, list[MaskTemplate], float]]
    windows_left: int
    stamp_us: int
    quality: float
    sharpness: float
    is_seen: Marks
    was_seen: Marks | None
    is_changed: Marks | None
    has_new_events: Marks | None


class KeyframeDetector:
    """Takes the windows of one stream in order, each after `motion` has taken it.

    A detection takes effect `detection_windows` after its keyframe, however long it took, so that
    a rerun gives the same masks. Only once `must_hurry` says so does a late one take effect later.
    `worker_s` adds up the worker's time.
    """

    def __init__(
        self,
        detector: Detector,
        worker: Executor,
        settings: InferenceSettings,
        motion: MotionEstimator,
        changes: ChangeDetector,
        must_hurry: Callable[[], bool] | None,
    ) -> None:
        self._detector, self._worker, self._settings = detector, worker, settings
        self._motion, self._changes, self._must_hurry = motion, changes, must_hurry
        self.schedule, self._presence = KeyframeSchedule(), Presence(settings)
        self._recent: deque[Window] = deque(maxlen=MAX_FRAME_AGE_US // WINDOW_US + 2)
        self._job: _Job | None = None
        self._last_view: Marks | None = None
        self.worker_s = 0.0

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def note_window(self, window: Window, *, is_moving: bool) -> None:
        self._recent.append(window)
        self.schedule.note_window(is_moving=is_moving)
        if self._job:
            self._job.windows_left -= 1

    def begin_if_due(self) -> bool:
        """Starts a detection if the worker is free and the window is worth it, and says so."""
        if self._job:
            return False
        window, motion, changes = self._recent[-1], self._motion, self._changes
        quality = image_quality(window, motion)
        if not self.schedule.is_due(motion.path.travel, quality, is_changed=bool(changes)):
            return False
        min_score = _KEEP_SCORE_SHARE * self._settings.score_threshold
        future = self._worker.submit(_detect, self._detector, tuple(self._recent), min_score)
        # There is nothing to show before the first detection, so that one is not put off.
        windows = self._settings.detection_windows if self._last_view else 0
        view = Marks(_EVERYWHERE, window.end_us)
        marks = view, self._last_view, changes.in_frames, changes.in_events
        self._job, self._last_view = (
            _Job(future, windows, window.end_us, quality, sharpness(window, motion), *marks),
            view,
        )
        changes.clear()
        return True

    def take_if_due(self) -> Detections | None:
        job = self._job
        if job is None or job.windows_left > 0:
            return None
        # Only the window in which it is due waits for it.
        is_late = job.windows_left < 0
        while self._must_hurry and not wait([job.future], 0 if is_late else _WAIT_S).done:
            if is_late or self._must_hurry():
                return None
        self._job = None
        detection, templates, seconds = job.future.result()
        self.worker_s += seconds
        if self._recent[-1].end_us - job.stamp_us >= HISTORY_WINDOWS * WINDOW_US:
            # The motion since so old a keyframe is no longer known.
            return None
        count = len(self._presence.admit(detection.candidates).scores)
        self._motion.carry(templates[:count], job.stamp_us)
        is_seen, was_seen, is_changed, has_new_events = (
            moved(marks, self._motion.path, self._recent[-1].end_us) if marks else ~_EVERYWHERE
            for marks in (job.is_seen, job.was_seen, job.is_changed, job.has_new_events)
        )
        return Detections(
            templates[:count],
            detection.candidates.scores[:count].tolist(),
            detection.class_names[:count],
            job.quality,
            job.sharpness,
            is_seen,
            is_seen & ~was_seen,
            is_changed,
            has_new_events,
        )

    def propose(self) -> tuple[Detection, list[MaskTemplate]]:
        """Finds whatever might be an object in the newest window, at once."""
        return _detect(self._detector, tuple(self._recent), _CLICKED_MIN_SCORE)[:2]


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
