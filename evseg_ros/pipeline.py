"""The ROS-free pipeline that the nodes, the command line and the evaluation all drive."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.grasping.pixels import Outline, outline
from evseg_ros.inference.segmenter import Segmenter
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.settings import InferenceSettings, Settings
from evseg_ros.tracking.inbox import Inbox
from evseg_ros.tracking.prompts import MaskPrompt, Prompt
from evseg_ros.tracking.tracker import Tracker
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import Window

# With no frame and fewer filtered events than this, a window shows nothing.
_BLIND_BELOW_EVENTS = 40
# A stream with no frame this early has none.
_FIRST_FRAME_WITHIN_US = 500_000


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
    """

    window: Window
    masks: Array
    objects: tuple[SceneObject, ...]
    stale: bool = False
    latency_ms: float = 0.0
    refusals: tuple[str, ...] = ()

    @property
    def stamp_us(self) -> int:
        return self.window.end_us


class Perception:
    """The half of the pipeline that follows the synchroniser."""

    def __init__(self, settings: InferenceSettings) -> None:
        self._finder = Tracker(settings) if settings.mode == "egmm" else Segmenter(settings)
        self.provider = self._finder.provider
        self._inbox = Inbox()
        self._last: Result | None = None

    def prompt(self, prompt: Prompt) -> None:
        """Takes effect with the window of its stamp, or the next if that has passed. Any thread."""
        if not isinstance(self._finder, Tracker):
            raise EvsegError("prompts need mode egmm")
        self._inbox.put(prompt)

    def process(self, window: Window) -> Result:
        prompts, refusals = self._inbox.take_due(window.end_us)
        is_blind = window.frame is None and len(window.events) < _BLIND_BELOW_EVENTS
        if is_blind and not prompts:
            held = Result(window, np.zeros(window.size.shape, np.uint16), ())
            if self._last and self._last.window.epoch == window.epoch:
                held = self._last
            return replace(held, window=window, stale=True, refusals=tuple(refusals))
        if isinstance(self._finder, Tracker):
            masks, instances, refused = self._finder.track(window, prompts)
            refusals += refused
        else:
            masks, instances = self._finder.segment(window)
        objects = []
        for each in sorted(instances, key=lambda instance: -instance.score):
            rows, columns = each.region
            measured = outline(masks[each.region] == each.id, (columns.start, rows.start))
            objects.append(SceneObject(each.id, each.score, each.class_name, measured))
        self._last = Result(window, masks, tuple(objects), is_blind, refusals=tuple(refusals))
        return self._last


class Pipeline:
    """Events and frames in, one result for each window out. Use one for each stream."""

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self.synchronizer = Synchronizer(settings)
        self.perception = Perception(settings)

    def run(
        self, items: Iterable[EventBatch | Frame], first_mask: MaskPrompt | None = None
    ) -> Iterator[Result]:
        """Processes a whole stream. Latencies cover all work but the drawing of `items`.

        `first_mask` labels the first frame, or the first window if there are no frames.
        """
        if first_mask:
            items = self._label_first_frame(iter(items), first_mask)
        started = time.perf_counter()

        def untimed() -> Iterator[EventBatch | Frame]:
            nonlocal started
            paused = time.perf_counter()
            for item in items:
                started += time.perf_counter() - paused
                yield item
                paused = time.perf_counter()
            started += time.perf_counter() - paused

        for window in self.synchronizer.cut(untimed()):
            result = self.perception.process(window)
            yield replace(result, latency_ms=1000 * (time.perf_counter() - started))
            started = time.perf_counter()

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
