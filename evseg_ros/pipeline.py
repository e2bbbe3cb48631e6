"""Joins the stages from events to grasps, without ROS.

The nodes, the command line and the evaluation all use this one pipeline. Start at `Pipeline.step`.
It gives a window to `perception.py` for masks, and gives those to `grasping/estimator.py` for
grasps in metres.
"""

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

# A stream that has no frame within this time is taken to have no frames at all.
_FIRST_FRAME_WITHIN_US = 500_000
# A result may wait for its TF for this many windows.
_POSE_WAIT_WINDOWS = 40
# A late map delays the grasps by up to this many windows. They then use the previous map.
_MAP_WAIT_WINDOWS = 3
# When TF resumes after a stop, only this many extra results are finished in each window. Finishing
# all that have waited would delay the masks.
_CATCH_UP_WINDOWS = 4


class GraspStage:
    """The stage that adds grasps in metres to results.

    Each result waits in a queue, without blocking, until TF covers its time. If the stage
    `is_live`, a result also waits there briefly for a map that is late.
    """

    def __init__(self, settings: GraspSettings, rig: Rig, *, is_live: bool = False) -> None:
        self._estimator = GraspEstimator(settings, rig, is_live=is_live)
        self._waiting: deque[Result] = deque()

    @property
    def health(self) -> Health:
        """Returns the state of the calibration and of TF, as of the last finished result."""
        return self._estimator.health

    @property
    def mount_problems(self) -> list[Problem]:
        """Lists how TF disagrees with the mount in the settings, which does not stop grasps."""
        return self._estimator.camera.mount_problems

    def start_scan(self) -> int:
        """Drops the map and its keyframes. Returns the number that `Situation.scan` then has."""
        return self._estimator.start_scan()

    def push(self, result: Result) -> Iterator[Result]:
        """Queues a result, and yields the results whose grasps are now ready, in order."""
        self._waiting.append(result)
        for count in range(_CATCH_UP_WINDOWS + 1):
            if not self._waiting or (
                len(self._waiting) <= _POSE_WAIT_WINDOWS and self._must_wait()
            ):
                return
            yield self._locate_next(skim=count > 1 and len(self._waiting) > 2 * _CATCH_UP_WINDOWS)

    def reset(self) -> Iterator[Result]:
        """Yields the results that still wait, and then forgets the map and the grasps."""
        while self._waiting:
            yield self._locate_next(skim=True)
        self._estimator.reset()

    def finish(self) -> Iterator[Result]:
        """Yields the results that still wait, at the end of a stream."""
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
    """The pipeline for one stream of events, frames, calibration and TF.

    It gives one `Result` for each window. A node passes in its own `perception`, which holds the
    loaded models, and the `rig` that it keeps up to date. A node on a robot also sets `is_live`, so
    that results do not wait long for a map.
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
        # The thread's own CPU time leaves out other threads on its core, which is fairer. But it
        # would miss work in further threads or on a GPU, so wall time is used for those.
        works_alone = settings.threads == 1 and self.perception.provider == PROVIDERS["cpu"]
        self._clock = time.thread_time if works_alone else time.perf_counter
        self._rig = rig or Rig(settings.events_topic)
        self.grasping = GraspStage(settings, self._rig, is_live=is_live)
        self._epoch: int | None = None

    @property
    def stream_health(self) -> Health:
        """Returns the health of the events and frames so far."""
        return check_whole_stream(self.synchronizer, self.settings)

    def step(
        self,
        window: Window,
        on_masks: Callable[[Result], None] | None = None,
        *,
        spent_s: float = 0.0,
    ) -> list[Result]:
        """Takes the next window, and returns the results whose grasps in metres are now ready.

        Grasps may have to wait for TF, so `on_masks` is called first, with this window's result
        without them. `spent_s` is the time already spent on the window, and is added to its
        latency.
        """
        ready = []
        if window.epoch != self._epoch:
            # The sensor's clock has jumped, so earlier tracks and maps no longer apply.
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
        """Processes a whole stream, and yields a result for each window.

        The latencies cover all work except reading `items`. `first_mask` labels the first frame, or
        the first window if there are no frames. With `ahead`, which suits a recording, another
        thread reads and processes the next windows while the caller handles a result.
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
        """Yields each window with the CPU seconds spent on cutting it, less those spent reading."""
        started = time.thread_time()

        def items_without_their_time() -> Iterator[EventBatch | Frame]:
            nonlocal started
            paused = time.thread_time()
            for item in items:
                started += time.thread_time() - paused
                yield item
                paused = time.thread_time()
            started += time.thread_time() - paused

        for window in self.synchronizer.cut(items_without_their_time()):
            yield window, time.thread_time() - started
            started = time.thread_time()

    def _label_first_frame(
        self, items: Iterator[EventBatch | Frame], mask: MaskPrompt
    ) -> Iterator[EventBatch | Frame]:
        """Queues the mask as a prompt for the first frame, and returns the whole stream."""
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
