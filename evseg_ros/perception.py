"""Turns each window into instance masks with lasting ids, and into grasps in pixels.

`tracking/tracker.py` does the work. `pipeline.py` then adds the grasps in metres.
"""

from collections.abc import Callable
from dataclasses import replace

from evseg_ros.errors import EvsegError
from evseg_ros.grasping.gripper_mask import GripperMask
from evseg_ros.grasping.pixels import outlines
from evseg_ros.results import Result, SceneObject
from evseg_ros.settings import PerceptionSettings
from evseg_ros.tracking.drawing import draw_instances
from evseg_ros.tracking.prompt_queue import PromptQueue
from evseg_ros.tracking.prompts import Prompt
from evseg_ros.tracking.tracker import Tracker
from evseg_ros.tracking.tracks import Track
from evseg_ros.windows.window import Window


class Perception:
    """The stage that segments and tracks objects. It takes windows in order.

    A window waits for a detection that is due, until `must_hurry` returns true.
    """

    def __init__(
        self, settings: PerceptionSettings, must_hurry: Callable[[], bool] | None = None
    ) -> None:
        self._settings, self._gripper = settings, GripperMask(settings.gripper_mask)
        self._tracker = Tracker(settings, self._gripper.marked, must_hurry)
        model = self._tracker.model
        self.provider, self.passed_over = model.provider, model.passed_over
        self._prompts = PromptQueue()
        self._last: Result | None = None
        self._drawn: list[Track] = []
        # These settings can change between windows, so the values that were last used are kept.
        self._limits = 0, 0
        self._thresholds = settings.score_threshold, settings.scene_threshold

    def reset(self) -> None:
        """Forgets all tracks, so that the next window is unrelated to those before it."""
        self._last = None
        self._tracker.reset()

    def drop_prompts(self) -> None:
        self._prompts = PromptQueue()

    def prompt(self, prompt: Prompt) -> None:
        """Queues a prompt. Any thread may call it.

        The prompt takes effect in the window of its stamp, or in the next window if that has
        passed.
        """
        if self._settings.mode != "egmm":
            raise EvsegError("prompts need mode egmm")
        self._prompts.put(prompt)

    def process(self, window: Window) -> Result:
        """Returns the window's masks and objects, without grasps in metres.

        The result's `latency_ms` holds only the time that a worker thread spent on a detection that
        took effect in this window. The caller adds the rest.
        """
        tracker, settings = self._tracker, self._settings
        limits = settings.min_area_px, settings.max_objects
        if (thresholds := (settings.score_threshold, settings.scene_threshold)) != self._thresholds:
            self._thresholds = thresholds
            tracker.reconsider()
        prompts, refusals = self._prompts.take_due(window.end_us)
        refusals += tracker.step(window, prompts)
        if self._last is None or tracker.has_news or limits != self._limits:
            self._last, self._limits = self._draw(window), limits
        tracker.note_drawn(self._last.masks, self._drawn)
        return replace(
            self._last,
            window=window,
            stale=tracker.is_blind,
            latency_ms=1000 * tracker.take_worker_s(),
            refusals=tuple(refusals),
        )

    def catch_up(self) -> None:
        """Does now the work that the next `process` would begin with. It changes no result."""
        self._tracker.catch_up()

    def _draw(self, window: Window) -> Result:
        reported = (track for track in self._tracker.table.tracks if track.is_reported)
        best = sorted(reported, key=lambda track: -track.score)[: self._settings.max_objects]
        masks, instances = draw_instances(
            {track.id: track.template for track in best},
            window.size,
            self._settings.min_area_px,
            self._gripper.pixels(window.size) if self._gripper else None,
        )
        by_id = {track.id: track for track in best}
        self._drawn = [by_id[instance.id] for instance in instances]
        measured = outlines([(i.mask, (i.region[1].start, i.region[0].start)) for i in instances])
        objects = (
            SceneObject(track.id, track.score, track.class_name, outline)
            for track, outline in zip(self._drawn, measured, strict=True)
        )
        return Result(window, masks, tuple(objects))
