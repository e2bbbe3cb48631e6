"""Takes windows in order, and keeps the track table up to date with each."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.inference.detector import open_detectors
from evseg_ros.inference.model import Model
from evseg_ros.mapping.cells import square
from evseg_ros.resources import EGMM_MODEL, chosen_file
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking.changes import ChangeDetector
from evseg_ros.tracking.detections import Detections
from evseg_ros.tracking.keyframe_detector import KeyframeDetector
from evseg_ros.tracking.keyframes import RecentWindows
from evseg_ros.tracking.large_detector import LargeDetector
from evseg_ros.tracking.motion import MotionEstimator
from evseg_ros.tracking.prompting import Prompting
from evseg_ros.tracking.prompts import ClickPrompt, MaskPrompt, Prompt, RemovePrompt
from evseg_ros.tracking.propagator import NetworkPropagator
from evseg_ros.tracking.pyramids import GRID
from evseg_ros.tracking.table import TrackTable
from evseg_ros.tracking.tracks import Track
from evseg_ros.windows.window import Window
from evseg_ros.workers import DETECTOR_NICENESS, background_worker


class Tracker:
    """Joins the steps of tracking. `gripper` marks the pixels that show the robot, if any.

    `model` is the EGMM network in mode `egmm`, and otherwise the segmenter.
    After each `step`, `is_blind` says that the window showed nothing, and `has_news` that a mask
    may differ from the window before.
    """

    def __init__(
        self,
        settings: InferenceSettings,
        gripper: Array | None,
        must_hurry: Callable[[], bool] | None,
    ) -> None:
        self._settings, self._must_hurry, self._network = settings, must_hurry, None
        if settings.mode == "egmm":
            path = chosen_file(settings.model, EGMM_MODEL)
            self._network = Model(path, "egmm", settings.provider, settings.threads)
        self._detector, self._large_model = open_detectors(settings)
        self.model = self._network or self._detector.model
        self._worker, self.table = background_worker(DETECTOR_NICENESS), TrackTable(settings)
        self._large_worker = background_worker()
        self._ignored = None if gripper is None else _cells_near(gripper)
        self.is_blind = self.has_news = self._has_stepped = False
        self.reset()

    def reset(self) -> None:
        """Takes the next window as unrelated to those before."""
        self._motion = MotionEstimator()
        self._propagator = (
            NetworkPropagator(self._network, self._settings.max_tracked) if self._network else None
        )
        self._drop_tracks()

    def take_worker_s(self) -> float:
        """Returns the seconds that the worker spent on the detections taken in since last asked."""
        seconds, self._keyframes.worker_s = self._keyframes.worker_s, 0.0
        if self._large:
            seconds, self._large.worker_s = seconds + self._large.worker_s, 0.0
        return seconds

    def step(self, window: Window, prompts: Sequence[Prompt] = ()) -> list[str]:
        """Returns why any prompts were refused."""
        self.catch_up()
        table, motion, travel = self.table, self._motion, self._motion.path.travel
        is_moving = motion.advance(window, *table.templates(), self._changes.recent)
        self.is_blind = window.frame is None and not is_moving
        if not self.is_blind:
            table.note_time((window.end_us - window.start_us) / 1e6, motion.path.travel - travel)
        changed, propagator = self._changes.find(window.end_us), self._propagator
        self._note_window(window, changed, is_moving=is_moving)
        has_stepped, self._has_stepped = self._has_stepped, False
        if propagator:
            propagator.note_window(
                window, motion.path.travel - travel, changed, is_moving=is_moving
            )
            if prompts or propagator.is_needed(table.tracks):
                has_stepped |= propagator.step(table.tracks)
        refusals = self._obey(prompts, window) if prompts else []
        has_detected = self._detect()
        if propagator and (prompts or has_detected or has_stepped):
            propagator.hold(table.tracks)
        self.has_news = is_moving or has_stepped or has_detected or bool(prompts)
        return refusals

    def reconsider(self) -> None:
        """Lets a new keyframe alone decide which objects there are. Ids are kept."""
        self.table.void_evidence()
        self._keyframes.schedule.ask_for_another()
        if self._large:
            self._large.schedule.ask_for_another()

    def catch_up(self) -> None:
        """Does the work that the newest window's masks did not wait for, unless that is done."""
        propagator = self._propagator
        if propagator and propagator.is_due(is_busy=self._keyframes.is_busy):
            self._has_stepped = propagator.step(self.table.tracks)
            propagator.hold(self.table.tracks)

    def note_drawn(self, labels: Array, tracks: Sequence[Track]) -> None:
        """Takes the newest window's masks as they are published, and the tracks that they show."""
        for track in tracks:
            track.seen_s = self.table.now_s
        if self._propagator:
            self._propagator.history.end(labels)

    def _drop_tracks(self) -> None:
        self.table.clear()
        self._changes = ChangeDetector(self._motion, self._ignored)
        self._recent = recent = RecentWindows(self._motion)
        self._keyframes = KeyframeDetector(
            self._detector, self._worker, self._settings, recent, self._changes, self._must_hurry
        )
        self._large = self._large_model and LargeDetector(
            self._large_model,
            self._large_worker,
            self._settings,
            recent,
            self._keyframes.scene_gate,
            self._must_hurry,
        )

    def _note_window(self, window: Window, changed: Array | None, *, is_moving: bool) -> None:
        self._recent.add(window)
        self._keyframes.note_window(is_moving=is_moving)
        if self._large:
            self._large.note_window(changed, is_moving=is_moving)

    def _detect(self) -> bool:
        """Takes in the detections that are due, and begins the next ones if they are wanted."""
        has_detected = self._take_in(self._keyframes.take_if_due())
        if self._large:
            has_detected |= self._take_in(self._large.take_if_due())
        is_wanted = not self._propagator or self._settings.auto_seed or self.table.tracks
        if is_wanted and not self.is_blind:
            if self._keyframes.begin_if_due():
                # The first detection is due in its own window.
                has_detected |= self._take_in(self._keyframes.take_if_due())
            if self._large:
                self._large.begin_if_due()
        return has_detected

    def _take_in(self, detections: Detections | None) -> bool:
        if not detections:
            return False
        self.table.update(detections)
        if self.table.is_unsettled:
            self._keyframes.schedule.ask_for_another()
        return True

    def _obey(self, prompts: Sequence[Prompt], window: Window) -> list[str]:
        assert self._propagator
        prompting = Prompting(self.table, self._propagator.history, self._settings, window.size)
        refusals = []
        for prompt in prompts:
            try:
                if isinstance(prompt, MaskPrompt):
                    prompting.mask(prompt)
                elif isinstance(prompt, ClickPrompt):
                    prompting.click(prompt, self._keyframes.propose)
                elif isinstance(prompt, RemovePrompt):
                    prompting.remove(prompt.id)
                else:
                    self._drop_tracks()
                    self._note_window(window, None, is_moving=False)
            except EvsegError as error:
                refusals.append(str(error))
        return refusals


def _cells_near(pixels: Array) -> Array:
    cells = cv2.resize(pixels.astype(np.float32), GRID, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.dilate(cells, square(1)) > 0)
