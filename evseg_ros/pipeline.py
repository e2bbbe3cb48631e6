"""The ROS-free pipeline that the nodes, the command line and the evaluation all drive."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from itertools import chain

from evseg_ros.errors import EvsegError
from evseg_ros.grasping.estimator import GraspEstimator, Masks
from evseg_ros.health import Health, Problem
from evseg_ros.inference.providers import PROVIDERS
from evseg_ros.perception import Perception
from evseg_ros.results import Result, SceneObject
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.sensor.rig import Item, Rig
from evseg_ros.settings import GraspSettings, Settings
from evseg_ros.tracking.prompts import MaskPrompt
from evseg_ros.windows.stream_diagnostics import check_whole_stream
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import Window
from evseg_ros.workers import prefetched

__all__ = ["GraspStage", "Perception", "Pipeline", "Result", "SceneObject"]

# A stream with no frame this early has none.
_FIRST_FRAME_WITHIN_US = 500_000
# How long a window may wait for its TF.
_POSE_WAIT_WINDOWS = 40
# A late map holds up the grasps for this long. After that, they go on from the map before.
_MAP_WAIT_WINDOWS = 3
# When TF comes back after a stop, working through all that waited would hold up the masks.
_CATCH_UP_WINDOWS = 4


class GraspStage:
    """Adds grasps in metres to results. Each waits, without blocking, for the TF of its time.

    If it `is_live`, a result waits in the same way, but only briefly, for a map that is late.
    """

    def __init__(self, settings: GraspSettings, rig: Rig, *, is_live: bool = False) -> None:
        self._estimator = GraspEstimator(settings, rig, is_live=is_live)
        self._waiting: deque[Result] = deque()

    @property
    def health(self) -> Health:
        """The state of calibration and TF, as of the last window that was let through."""
        return self._estimator.health

    @property
    def mount_problems(self) -> list[Problem]:
        """How TF disagrees with the settings' mount. That does not stop the grasps."""
        return self._estimator.camera.mount_problems

    def start_scan(self) -> int:
        """Drops the map and its keyframes. Returns the `scan` of the situations from then on."""
        return self._estimator.start_scan()

    def push(self, result: Result) -> Iterator[Result]:
        """Yields those that are ready, in order."""
        self._waiting.append(result)
        for count in range(_CATCH_UP_WINDOWS + 1):
            if not self._waiting or (
                len(self._waiting) <= _POSE_WAIT_WINDOWS and self._must_wait()
            ):
                return
            yield self._locate_next(skim=count > 1 and len(self._waiting) > 2 * _CATCH_UP_WINDOWS)

    def reset(self) -> Iterator[Result]:
        """Lets through the results that still wait, and takes the next as unrelated to them."""
        while self._waiting:
            yield self._locate_next(skim=True)
        self._estimator.reset()

    def finish(self) -> Iterator[Result]:
        while self._waiting:
            yield self._locate_next()

    def _must_wait(self) -> bool:
        awaits_map = self._estimator.awaits_map and len(self._waiting) <= _MAP_WAIT_WINDOWS
        return awaits_map or self._estimator.camera.awaits_pose(self._waiting[0].window)

    def _locate_next(self, *, skim: bool = False) -> Result:
        started, result = time.thread_time(), self._waiting.popleft()
        scores = {found.id: found.score for found in result.objects}
        areas = {found.id: found.outline.area for found in result.objects}
        masks = Masks(result.masks, scores, areas, result.stale)
        fields = self._estimator.estimate(result.window, masks, skim=skim)._asdict()
        work_s = fields.pop("worker_s") + time.thread_time() - started
        return replace(result, latency_ms=result.latency_ms + 1000 * work_s, **fields)


class Pipeline:
    """Events, frames, calibration and TF in, a result a window out. Use one for each stream.

    A node brings its own `perception`, which has the models, and the `rig` that it feeds. It then
    `is_live`, and does not wait long for a map.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        perception: Perception | None = None,
        rig: Rig | None = None,
        is_live: bool = False,
    ) -> None:
        self.settings = settings = settings or Settings()
        self.synchronizer = Synchronizer(settings)
        self.perception = perception or Perception(settings)
        # A thread's own time leaves out the others on its core, but would miss any helper's work.
        works_alone = settings.threads == 1 and self.perception.provider == PROVIDERS["cpu"]
        self._clock = time.thread_time if works_alone else time.perf_counter
        self._rig = rig or Rig(settings.events_topic)
        self.grasping = GraspStage(settings, self._rig, is_live=is_live)
        self._epoch: int | None = None

    @property
    def stream_health(self) -> Health:
        """Of the events and frames so far."""
        return check_whole_stream(self.synchronizer, self.settings)

    def step(
        self,
        window: Window,
        on_masks: Callable[[Result], None] | None = None,
        *,
        spent_s: float = 0.0,
    ) -> list[Result]:
        """Takes the next window, and returns the results whose grasps in metres are now ready.

        Those may wait for TF, so `on_masks` gets this window's result before that, without them.
        `spent_s` is added to its latency.
        """
        ready = []
        if window.epoch != self._epoch:
            # The sensor's clock has jumped, after which nothing earlier is related.
            self._epoch, ready = window.epoch, list(self.grasping.reset())
            self.perception.reset()
        started = self._clock()
        result = self.perception.process(window)
        latency_ms = result.latency_ms + 1000 * (spent_s + self._clock() - started)
        result = replace(result, latency_ms=latency_ms)
        if on_masks:
            on_masks(result)
        return [*ready, *self.grasping.push(result)]

    def run(
        self, items: Iterable[Item], first_mask: MaskPrompt | None = None, *, ahead: bool = False
    ) -> Iterator[Result]:
        """Processes a whole stream. Latencies cover all work but the drawing of `items`.

        `first_mask` labels the first frame, or the first window if there are no frames. With
        `ahead`, a thread of its own reads and processes the next windows, for a recording.
        """
        results = self._run(items, first_mask)
        return prefetched(results) if ahead else results

    def _run(
        self, items: Iterable[Item], first_mask: MaskPrompt | None
    ) -> Generator[Result, None, None]:
        stream = self._rig.sift(items)
        if first_mask:
            stream = self._label_first_frame(stream, first_mask)
        try:
            for window, spent_s in self._cut(stream):
                yield from self.step(window, spent_s=spent_s)
        except EvsegError:
            yield from self.grasping.finish()
            raise
        yield from self.grasping.finish()

    def _cut(self, items: Iterator[EventBatch | Frame]) -> Iterator[tuple[Window, float]]:
        """Each window, with the seconds that it took."""
        started = time.thread_time()

        def untimed() -> Iterator[EventBatch | Frame]:
            nonlocal started
            paused = time.thread_time()
            for item in items:
                started += time.thread_time() - paused
                yield item
                paused = time.thread_time()
            started += time.thread_time() - paused

        for window in self.synchronizer.cut(untimed()):
            yield window, time.thread_time() - started
            started = time.thread_time()

    def _label_first_frame(
        self, items: Iterator[EventBatch | Frame], mask: MaskPrompt
    ) -> Iterator[EventBatch | Frame]:
        early: list[EventBatch | Frame] = []
        starts_us: list[int] = []
        for item in items:
            mask.check_size(item.size)
            early.append(item)
            if isinstance(item, Frame):
                mask = replace(mask, stamp_us=item.mid_exposure_us)
                break
            starts_us += item.events["t_us"][:1].tolist()
            if starts_us and starts_us[-1] > starts_us[0] + _FIRST_FRAME_WITHIN_US:
                break
        self.perception.prompt(mask)
        return chain(early, items)
