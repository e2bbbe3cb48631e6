"""Runs the large model beside the small one, on about one keyframe a second.

It is too slow to react to a change, but it knows better which parts make up an object. What it
finds is a third of a second old, and so holds only where the picture has not changed since.
"""

from collections.abc import Callable
from concurrent.futures import Executor

from evseg_ros.arrays import Array
from evseg_ros.inference.detector import Detector
from evseg_ros.inference.empty_scene import EmptySceneGate
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking import schedule
from evseg_ros.tracking.changes import MarkedCells
from evseg_ros.tracking.detection_job import DetectionJob
from evseg_ros.tracking.detections import Detections
from evseg_ros.tracking.keyframes import RecentWindows
from evseg_ros.tracking.motion import HISTORY_WINDOWS

# A detection takes effect so many windows after its keyframe, which gives it time on a shared core.
DELAY_WINDOWS = 14
# The worker carries the masks through all but the last few of those windows.
_LAST_WINDOWS = 2
# A late detection shows that the core has little time to spare, which the windows need more. Each
# window of its delay puts the next keyframe off by the first number, up to the second.
_BACK_OFF_WINDOWS, _MOST_BACK_OFF_WINDOWS = 4, 80


class LargeDetector:
    """Schedules the large segmenter. `worker_s` adds up the time of its `worker`.

    That worker is not the small model's, which must never wait.
    """

    def __init__(
        self,
        detector: Detector,
        worker: Executor,
        settings: InferenceSettings,
        recent: RecentWindows,
        scene_gate: EmptySceneGate,
        must_hurry: Callable[[], bool] | None,
    ) -> None:
        self._detector, self._worker, self._settings = detector, worker, settings
        self._recent, self._must_hurry = recent, must_hurry
        self.schedule = schedule.KeyframeSchedule(schedule.LARGE_TUNING)
        self._scene_gate = scene_gate
        self._job: DetectionJob | None = None
        self._changes: MarkedCells | None = None
        self.worker_s = 0.0

    def note_window(self, changed: Array | None, *, is_moving: bool) -> None:
        """`changed` marks the cells in which the newest window showed a change, if any."""
        self.schedule.note_window(is_moving=is_moving)
        if changed is not None:
            self.schedule.ask_for_another()
        if job := self._job:
            job.windows_left -= 1
            if changed is not None:
                cells = changed | job.cells_now(self._changes)
                self._changes = MarkedCells(cells, self._recent.newest.end_us)
            if job.windows_left == _LAST_WINDOWS:
                job.carry_in_worker()

    def begin_if_due(self) -> None:
        recent = self._recent
        # What the large model adds, it knows from frames, and a frame is best while it is new.
        if self._job or not recent.has_new_frame:
            return
        if self.schedule.is_due(recent.motion.path.travel, recent.quality, is_changed=False):
            parts = self._detector, self._worker, recent, self._settings
            self._job, self._changes = DetectionJob(*parts, DELAY_WINDOWS), None

    def take_if_due(self) -> Detections | None:
        if not (job := self._job):
            return None
        if not job.is_ready(self._must_hurry):
            # The worker also carries a late detection on, so that no one window has to make up for
            # all the delay. One that is too old is dropped anyway.
            if -HISTORY_WINDOWS < job.windows_left <= 0:
                job.carry_in_worker()
            return None
        self._job = None
        self.worker_s += job.seconds
        self.schedule.put_off(min(-job.windows_left * _BACK_OFF_WINDOWS, _MOST_BACK_OFF_WINDOWS))
        if not (detections := job.detections(self._scene_gate)):
            return None
        return detections._replace(is_large=True, is_outdated=job.cells_now(self._changes))
