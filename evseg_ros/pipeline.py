"""The ROS-free pipeline that the nodes, the command line and the evaluation all drive."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.grasping.estimator import GraspEstimator, Masks
from evseg_ros.grasping.grasp import Grasp
from evseg_ros.grasping.gripper_mask import GripperMask
from evseg_ros.grasping.pixels import Outline, outlines
from evseg_ros.health import Health
from evseg_ros.inference.masks import Instance
from evseg_ros.inference.providers import PROVIDERS
from evseg_ros.inference.segmenter import Segmenter
from evseg_ros.mapping.cloud import PointMap
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.sensor.rig import Item, Rig
from evseg_ros.settings import GraspSettings, PerceptionSettings, Settings
from evseg_ros.tracking.inbox import Inbox
from evseg_ros.tracking.prompts import MaskPrompt, Prompt
from evseg_ros.tracking.tracker import Tracker
from evseg_ros.windows.checkup import check_whole_stream
from evseg_ros.windows.filters import shows_motion
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import Window
from evseg_ros.workers import mapped_ahead

# A stream with no frame this early has none.
_FIRST_FRAME_WITHIN_US = 500_000
# How long a window may wait for its TF.
_POSE_WAIT_WINDOWS = 40
# A late map holds up the grasps for this long. After that, they go on from the map before.
_MAP_WAIT_WINDOWS = 3
# When TF comes back after a stop, working through all that waited would hold up the masks.
_CATCH_UP_WINDOWS = 4


@dataclass(frozen=True)
class SceneObject:
    id: int
    score: float
    class_name: str
    outline: Outline


@dataclass(frozen=True)
class Result:
    """The scene at the window's end. `masks` is (H, W) uint16 ids; `objects` are best first.

    A `stale` result repeats the last one, because the window showed nothing. `refusals` says why
    prompts for this window were not carried out.

    `grasps` are in metres, best first, and include those held for objects out of sight.
    `best_grasp` is the first of them if it is safe to act on, and otherwise `missing` says why not.
    `reasons` says for each object's id why its grasp cannot be used, or has an empty string.
    `is_map_news` is true when `map` has changed, and once a second besides.
    """

    window: Window
    masks: Array
    objects: tuple[SceneObject, ...]
    stale: bool = False
    latency_ms: float = 0.0
    refusals: tuple[str, ...] = ()
    grasps: tuple[Grasp, ...] = ()
    best_grasp: Grasp | None = None
    missing: str = ""
    reasons: dict[int, str] = field(default_factory=dict)
    map: PointMap = field(default_factory=PointMap.empty)
    is_map_news: bool = False

    @classmethod
    def empty(cls, window: Window) -> "Result":
        return cls(window, np.zeros(window.size.shape, np.uint16), ())

    @classmethod
    def of_masks(cls, window: Window, masks: Array, score: float = 1.0) -> "Result":
        """For masks that come from elsewhere."""
        ids = (np.flatnonzero(np.bincount(masks.ravel())[1:]) + 1).tolist()
        measured = outlines([(masks == each, (0, 0)) for each in ids])
        objects = (SceneObject(n, score, "", each) for n, each in zip(ids, measured, strict=True))
        return cls(window, masks, tuple(objects))

    @property
    def stamp_us(self) -> int:
        return self.window.end_us


class Perception:
    """From windows to masks, and grasps in pixels."""

    def __init__(self, settings: PerceptionSettings) -> None:
        self._finder = Tracker(settings) if settings.mode == "egmm" else Segmenter(settings)
        self.provider, self.passed_over = (
            self._finder.model.provider,
            self._finder.model.passed_over,
        )
        self._inbox, self._gripper = Inbox(), GripperMask(settings.gripper_mask)
        self._last: Result | None = None

    def forget(self) -> None:
        """Takes the next window as unrelated to those before."""
        self._inbox, self._last = Inbox(), None
        self._finder.forget()

    def prompt(self, prompt: Prompt) -> None:
        """Takes effect with the window of its stamp, or the next if that has passed. Any thread."""
        if not isinstance(self._finder, Tracker):
            raise EvsegError("prompts need mode egmm")
        self._inbox.put(prompt)

    def process(self, window: Window) -> Result:
        return self.begin(window)()

    def begin(self, window: Window) -> Callable[[], Result]:
        """Runs the networks, and returns the rest of the work, which another thread may do."""
        prompts, refusals = self._inbox.take_due(window.end_us)
        is_blind = window.frame is None and not shows_motion(window)
        blank = replace(Result.empty(window), stale=is_blind, refusals=tuple(refusals))
        if is_blind and not prompts:
            return partial(self._hold, blank)
        if isinstance(finder := self._finder, Segmenter):
            outputs = finder.run_network(window)
            return lambda: self._describe(blank, *finder.segment(window, outputs))
        masks, instances, refused = finder.track(window, prompts)
        blank = replace(blank, refusals=(*refusals, *refused))
        return partial(self._describe, blank, masks, instances)

    def _hold(self, blank: Result) -> Result:
        if self._last and self._last.window.epoch == blank.window.epoch:
            return replace(blank, masks=self._last.masks, objects=self._last.objects)
        return blank

    def _describe(self, blank: Result, masks: Array, instances: list[Instance]) -> Result:
        if self._gripper:
            instances = self._without_gripper(masks, instances, blank.window)
        instances.sort(key=lambda each: -each.score)
        measured = outlines([(i.mask, (i.region[1].start, i.region[0].start)) for i in instances])
        objects = (
            SceneObject(each.id, each.score, each.class_name, outline)
            for each, outline in zip(instances, measured, strict=True)
        )
        self._last = replace(blank, masks=masks, objects=tuple(objects))
        return self._last

    def _without_gripper(
        self, masks: Array, instances: list[Instance], window: Window
    ) -> list[Instance]:
        """Clears its pixels, and any mask that is mostly those."""
        gripper, kept = self._gripper.pixels(window.size), []
        for each in instances:
            if gripper[each.region][each.mask].mean() > 0.5:
                masks[each.region][each.mask] = 0
            else:
                kept.append(replace(each, mask=each.mask & ~gripper[each.region]))
        masks[gripper] = 0
        return kept


class Grasping:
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

    def push(self, result: Result) -> Iterator[Result]:
        """Yields those that are ready, in order."""
        self._waiting.append(result)
        while self._waiting[0].window.epoch != result.window.epoch:
            yield self._locate_next(skim=True)
        for count in range(_CATCH_UP_WINDOWS + 1):
            if not self._waiting or (
                len(self._waiting) <= _POSE_WAIT_WINDOWS and self._must_wait()
            ):
                return
            yield self._locate_next(skim=count > 1 and len(self._waiting) > 2 * _CATCH_UP_WINDOWS)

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
    """Events, frames, calibration and TF in, a result a window out. Use one for each stream."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings = settings or Settings()
        self.synchronizer = Synchronizer(settings)
        self.perception = Perception(settings)
        # A thread's own time leaves out the others on its core, but would miss any helper's work.
        works_alone = settings.threads == 1 and self.perception.provider == PROVIDERS["cpu"]
        self._clock = time.thread_time if works_alone else time.perf_counter
        self._rig = Rig(settings.events_topic)
        self._grasping = Grasping(settings, self._rig)

    @property
    def stream_health(self) -> Health:
        """Of the events and frames so far."""
        return check_whole_stream(self.synchronizer, self.settings)

    def run(
        self, items: Iterable[Item], first_mask: MaskPrompt | None = None, *, ahead: bool = False
    ) -> Iterator[Result]:
        """Processes a whole stream. Latencies cover all work but the drawing of `items`.

        `first_mask` labels the first frame, or the first window if there are no frames. With
        `ahead`, the networks work on the next windows in a thread of their own, for a recording.
        """
        stream = self._rig.sift(items)
        if first_mask:
            stream = self._label_first_frame(stream, first_mask)
        begun = mapped_ahead if ahead else map
        try:
            for finish, so_far_s in begun(self._begin, self._cut(stream)):
                started = time.thread_time()
                result = finish()
                result = replace(
                    result, latency_ms=1000 * (so_far_s + time.thread_time() - started)
                )
                yield from self._grasping.push(result)
        except EvsegError:
            yield from self._grasping.finish()
            raise
        yield from self._grasping.finish()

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

    def _begin(self, timed: tuple[Window, float]) -> tuple[Callable[[], Result], float]:
        started = self._clock()
        finish = self.perception.begin(timed[0])
        return finish, timed[1] + self._clock() - started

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
