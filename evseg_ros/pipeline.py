"""The ROS-free pipeline that the nodes, the command line and the evaluation all drive."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.grasping.pixels import Outline, outline
from evseg_ros.inference.segmenter import Segmenter
from evseg_ros.sensor.data import EventBatch, Frame
from evseg_ros.settings import InferenceSettings, Settings
from evseg_ros.windows.synchronizer import Synchronizer
from evseg_ros.windows.window import Window

# With no frame and fewer filtered events than this, a window shows nothing.
_BLIND_BELOW_EVENTS = 40


@dataclass(frozen=True)
class SceneObject:
    id: int
    score: float
    class_name: str
    outline: Outline


@dataclass(frozen=True)
class Result:
    """The scene at the window's end. `masks` is (H, W) uint16 ids; `objects` are best first.

    A `stale` result repeats the last one, because the window showed nothing.
    """

    window: Window
    masks: Array
    objects: tuple[SceneObject, ...]
    stale: bool = False
    latency_ms: float = 0.0

    @property
    def stamp_us(self) -> int:
        return self.window.end_us


class Perception:
    """The half of the pipeline that follows the synchroniser."""

    def __init__(self, settings: InferenceSettings) -> None:
        self._segmenter = Segmenter(settings)
        self.provider = self._segmenter.model.provider
        self._last: Result | None = None

    def process(self, window: Window) -> Result:
        if window.frame is None and len(window.events) < _BLIND_BELOW_EVENTS:
            if self._last and self._last.window.epoch == window.epoch:
                return replace(self._last, window=window, stale=True)
            return Result(window, np.zeros(window.size.shape, np.uint16), (), stale=True)
        masks, instances = self._segmenter.segment(window)
        objects = []
        for each in sorted(instances, key=lambda instance: -instance.score):
            rows, columns = each.region
            measured = outline(masks[each.region] == each.id, (columns.start, rows.start))
            objects.append(SceneObject(each.id, each.score, each.class_name, measured))
        self._last = Result(window, masks, tuple(objects))
        return self._last


class Pipeline:
    """Events and frames in, one result for each window out. Use one for each stream."""

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self.synchronizer = Synchronizer(settings)
        self.perception = Perception(settings)

    def run(self, items: Iterable[EventBatch | Frame]) -> Iterator[Result]:
        """Processes a whole stream. Latencies cover all work but the drawing of `items`."""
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
