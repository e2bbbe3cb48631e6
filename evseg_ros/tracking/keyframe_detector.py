"""Runs the detector on the keyframes that masks wait for: at a start, a change or a new view."""

from collections.abc import Callable
from concurrent.futures import Executor

from evseg_ros.inference.detector import Detection, Detector
from evseg_ros.inference.empty_scene import EmptySceneGate
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking import schedule
from evseg_ros.tracking.changes import ChangeDetector, MarkedCells
from evseg_ros.tracking.detection_job import DetectionJob
from evseg_ros.tracking.detections import Detections
from evseg_ros.tracking.keyframes import RecentWindows
from evseg_ros.tracking.templates import MaskTemplate

# A user who clicks has said that there is an object, so a low score will do.
_CLICKED_MIN_SCORE = 0.06


class KeyframeDetector:
    """Schedules the small segmenter. A detection takes effect `detection_windows` later.

    On a GPU, every window is a keyframe. `worker_s` adds up the worker's time.
    """

    def __init__(
        self,
        detector: Detector,
        worker: Executor,
        settings: InferenceSettings,
        recent: RecentWindows,
        changes: ChangeDetector,
        must_hurry: Callable[[], bool] | None,
    ) -> None:
        self._detector, self._worker, self._settings = detector, worker, settings
        self._recent, self._changes, self._must_hurry = recent, changes, must_hurry
        self._delay, tuning = settings.detection_windows, schedule.TUNING
        if detector.model.is_on_gpu:
            self._delay, tuning = min(self._delay, 1), schedule.EVERY_WINDOW
        self.schedule, self.scene_gate = schedule.KeyframeSchedule(tuning), EmptySceneGate(settings)
        self._job: DetectionJob | None = None
        # The view of the keyframe before the job's, and the changes in frames and events since.
        self._marks: tuple[MarkedCells | None, ...] = ()
        self._last_view: MarkedCells | None = None
        self.worker_s = 0.0

    @property
    def is_busy(self) -> bool:
        """Whether a detection is taking up the CPU."""
        return self._job is not None and not self._detector.model.is_on_gpu

    def note_window(self, *, is_moving: bool) -> None:
        self.schedule.note_window(is_moving=is_moving)
        if self._job:
            self._job.windows_left -= 1

    def begin_if_due(self) -> bool:
        """Starts a detection if the worker is free and the window is worth it, and says so."""
        recent, changes = self._recent, self._changes
        if self._job or not self.schedule.is_due(
            recent.motion.path.travel, recent.quality, is_changed=bool(changes)
        ):
            return False
        # There is nothing to show before the first detection, so that one is not put off.
        delay = self._delay if self._last_view else 0
        self._job = DetectionJob(self._detector, self._worker, recent, self._settings, delay)
        self._marks = self._last_view, changes.in_frames, changes.in_events
        self._last_view = self._job.view
        changes.clear()
        return True

    def take_if_due(self) -> Detections | None:
        job = self._job
        if not (job and job.is_ready(self._must_hurry)):
            return None
        self._job = None
        self.worker_s += job.seconds
        if not (detections := job.detections(self.scene_gate)):
            return None
        was_seen, is_changed, has_new_events = map(job.cells_now, self._marks)
        return detections._replace(
            is_new=detections.is_seen & ~was_seen,
            is_changed=is_changed,
            has_new_events=has_new_events,
        )

    def propose(self) -> tuple[Detection, list[MaskTemplate]]:
        """Finds whatever might be an object in the newest window, at once."""
        return self._recent.keyframe().detect(self._detector, _CLICKED_MIN_SCORE)[:2]
