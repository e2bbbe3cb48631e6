"""One detection, from its keyframe until it takes effect."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, wait

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.detector import Detector
from evseg_ros.inference.empty_scene import EmptySceneGate
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking.changes import MarkedCells, moved
from evseg_ros.tracking.detections import NOWHERE, Detections
from evseg_ros.tracking.keyframes import KeyframeResult, RecentWindows
from evseg_ros.tracking.motion import HISTORY_WINDOWS
from evseg_ros.tracking.templates import MaskTemplate
from evseg_ros.windows.window import WINDOW_US

# A known object is kept down to this share of the score that a new one needs.
_KEEP_SCORE_SHARE = 0.7
# A detection that is due gets this long, and as long again until `must_hurry` is true.
_WAIT_S = 0.002


class DetectionJob:
    """Starts the detector on the newest window, in the worker.

    It is due after `windows_left`, however long it took, so that a rerun gives the same masks.
    """

    def __init__(
        self,
        detector: Detector,
        worker: Executor,
        recent: RecentWindows,
        settings: InferenceSettings,
        windows_left: int,
    ) -> None:
        self._worker, self._recent, self.windows_left = worker, recent, windows_left
        self._quality, self._sharpness = recent.quality, recent.sharpness
        self.view = MarkedCells(np.logical_not(NOWHERE), recent.newest.end_us)
        self._carried_us = self.view.stamp_us
        min_score = _KEEP_SCORE_SHARE * settings.score_threshold
        self._future = worker.submit(recent.keyframe().detect, detector, min_score)

    @property
    def seconds(self) -> float:
        """The worker's time, once it has finished."""
        return self._future.result().seconds

    def carry_in_worker(self) -> None:
        """Has the masks brought forward to now, so that little is left to do when they are due."""
        earlier, carry = self._future, self._carrier()

        def carried() -> KeyframeResult:
            found, started = earlier.result(), time.thread_time()
            carry(found.templates)
            return found._replace(seconds=found.seconds + time.thread_time() - started)

        self._future, self._carried_us = self._worker.submit(carried), self._recent.newest.end_us

    def is_ready(self, must_hurry: Callable[[], bool] | None) -> bool:
        """Only once `must_hurry` says so does a late detection take effect in a later window."""
        if self.windows_left > 0:
            return False
        # Only the window in which it is due waits for it.
        is_late = self.windows_left < 0
        while must_hurry and not wait([self._future], 0 if is_late else _WAIT_S).done:
            if is_late or must_hurry():
                return False
        return True

    def detections(self, scene_gate: EmptySceneGate) -> Detections | None:
        """Gives what it found, brought forward to the newest window. Call it only once."""
        detection, templates, _ = self._future.result()
        if self._recent.newest.end_us - self.view.stamp_us >= HISTORY_WINDOWS * WINDOW_US:
            # The motion since so old a keyframe is no longer known.
            return None
        count = len(scene_gate.admit(detection.candidates).scores)
        self._carrier()(templates[:count])
        return Detections(
            templates[:count],
            detection.candidates.scores[:count].tolist(),
            detection.class_names[:count],
            self._quality,
            self._sharpness,
            self.cells_now(self.view),
        )

    def _carrier(self) -> Callable[[Sequence[MaskTemplate]], None]:
        is_start = self._carried_us == self.view.stamp_us
        return self._recent.motion.carrier(self._carried_us, is_start=is_start)

    def cells_now(self, marks: MarkedCells | None) -> Array:
        recent = self._recent
        return moved(marks, recent.motion.path, recent.newest.end_us) if marks else NOWHERE
