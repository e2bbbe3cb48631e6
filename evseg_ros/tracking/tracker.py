"""Runs the tracker on consecutive windows, with the segmenter beside it in some."""

from collections.abc import Sequence

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.inference.detector import Detector
from evseg_ros.inference.inputs import InputEncoder, encode_voxels
from evseg_ros.inference.masks import Instance, Sighting, draw_instances
from evseg_ros.inference.model import Model
from evseg_ros.resources import EGMM_MODEL, chosen_file
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking.clarity import clarity
from evseg_ros.tracking.history import History
from evseg_ros.tracking.memory import Memory
from evseg_ros.tracking.prompting import Prompting
from evseg_ros.tracking.prompts import ClickPrompt, MaskPrompt, Prompt, RemovePrompt
from evseg_ros.tracking.roster import Roster
from evseg_ros.tracking.seeding import Seeding
from evseg_ros.windows.window import Window

_DETECT_EVERY_WINDOWS = 4
_CLICKED_MIN_SCORE = 0.06


class Tracker:
    def __init__(self, settings: InferenceSettings) -> None:
        path = chosen_file(settings.model, EGMM_MODEL)
        self._model = Model(path, "egmm", settings.provider, settings.threads)
        self._detector = Detector(settings.segmenter_model, settings)
        self.provider = self._model.provider
        self._settings = settings
        self._encoder = InputEncoder(self._model.input_size)
        self._detector_encoder = InputEncoder(self._detector.model.input_size)
        self._roster = Roster(Memory(self._model), settings.max_tracked)
        self._seeding = Seeding(self._roster, settings)
        self._history = History()
        self._epoch: int | None = None
        self._forget()

    def track(
        self, window: Window, prompts: Sequence[Prompt] = ()
    ) -> tuple[Array, list[Instance], list[str]]:
        """An (H, W) uint16 image of ids, its instances, and why any prompts were refused."""
        if window.epoch != self._epoch:
            self._epoch, self._history = window.epoch, History()
            self._forget()
            self._roster.memory.clear()
        self._detector_encoder.remember(window)
        voxels = encode_voxels(window, self._model.input_size)
        flow = self._roster.advance(self._encoder.encode(window) | {"voxels": voxels})
        self._history.begin(window.end_us, flow)

        refusals = []
        for prompt in prompts:
            try:
                self._obey(prompt, window)
            except EvsegError as error:
                refusals.append(str(error))
        overflow = self._detect_if_due(window, flow)
        sightings = self._roster.sightings() + overflow
        best = sorted(sightings, key=lambda each: -each.score)[: self._settings.max_objects]
        labels, instances = draw_instances(best, window.size, self._settings.min_area_px)
        self._history.end(labels)
        return labels, instances, refusals

    def _forget(self) -> None:
        self._roster.clear()
        self._seeding.forget()
        self._detector.forget()
        self._windows = self._windows_undetected = 0
        self._overflows = False

    def _obey(self, prompt: Prompt, window: Window) -> None:
        prompting = Prompting(self._roster, self._seeding, self._history, window.size)
        if isinstance(prompt, MaskPrompt):
            prompting.mask(prompt)
        elif isinstance(prompt, ClickPrompt):
            inputs = self._detector_encoder.encode(window)
            prompting.click(prompt, lambda: self._detector.propose(inputs, _CLICKED_MIN_SCORE))
        elif isinstance(prompt, RemovePrompt):
            prompting.remove(prompt.id, may_return=self._settings.auto_seed)
        else:
            self._forget()

    def _detect_if_due(self, window: Window, flow: Array) -> list[Sighting]:
        """Gives the objects past capacity. While there are any, it runs in every window."""
        self._windows += 1
        self._windows_undetected += 1
        # The first windows may have no frame yet.
        is_due = self._overflows or self._windows <= _DETECT_EVERY_WINDOWS
        is_due |= self._windows_undetected >= _DETECT_EVERY_WINDOWS
        if not is_due or not (self._settings.auto_seed or self._roster.tracks):
            return []
        speed = float(np.median(np.hypot(*flow[::4, ::4].T)))
        detection = self._detector.detect(self._detector_encoder.encode(window))
        overflow = self._seeding.reconcile(
            detection, clarity(window, speed), self._windows_undetected
        )
        self._windows_undetected, self._overflows = 0, bool(overflow)
        return overflow
