"""Runs the tracker on consecutive windows, with the segmenter beside it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.inference.inputs import InputEncoder, encode_voxels
from evseg_ros.inference.masks import Instance, Sighting, draw_instances
from evseg_ros.inference.model import Model
from evseg_ros.resources import EGMM_MODEL, chosen_file
from evseg_ros.settings import InferenceSettings
from evseg_ros.tracking.history import History
from evseg_ros.tracking.lookout import Look, Lookout, logits_of
from evseg_ros.tracking.memory import Memory
from evseg_ros.tracking.prompting import Prompting
from evseg_ros.tracking.prompts import ClickPrompt, MaskPrompt, Prompt, RemovePrompt
from evseg_ros.tracking.roster import Roster
from evseg_ros.tracking.seeding import Seeding
from evseg_ros.windows.window import Window


class Tracker:
    def __init__(self, settings: InferenceSettings) -> None:
        path = chosen_file(settings.model, EGMM_MODEL)
        self.model = Model(path, "egmm", settings.provider, settings.threads)
        self._settings = settings
        self._encoder = InputEncoder(self.model.input_size)
        self._roster = Roster(Memory(self.model), settings.max_tracked)
        self._lookout = Lookout(settings, self._roster.memory.mask_size)
        self._seeding = Seeding(self._roster, settings)
        self._history = History()
        self._epoch: int | None = None
        self._reconciled_us = 0

    def forget(self) -> None:
        self._epoch = None

    def track(
        self, window: Window, prompts: Sequence[Prompt] = ()
    ) -> tuple[Array, list[Instance], list[str]]:
        """An (H, W) uint16 image of ids, its instances, and why any prompts were refused."""
        if window.epoch != self._epoch:
            self._epoch, self._history = window.epoch, History()
            self._drop_all()
            self._roster.memory.clear()
        self._lookout.remember(window)
        voxels = encode_voxels(window, self.model.input_size)
        flow = self._roster.advance(self._encoder.encode(window) | {"voxels": voxels})
        self._history.begin(window.end_us, flow)

        refusals = []
        for prompt in prompts:
            try:
                self._obey(prompt, window)
            except EvsegError as error:
                refusals.append(str(error))
        if not (self._settings.auto_seed or self._roster.tracks):
            self._lookout.forget()
        elif look := self._lookout.advance(window, flow, is_urgent=self._seeding.is_unsettled):
            self._take_in(look, window)
        sightings = self._roster.sightings() + self._overflow()
        best = sorted(sightings, key=lambda each: -each.score)[: self._settings.max_objects]
        labels, instances = draw_instances(best, window.size, self._settings.min_area_px)
        self._history.end(labels)
        return labels, instances, refusals

    def _drop_all(self) -> None:
        self._roster.clear()
        self._seeding.forget()
        self._lookout.forget()

    def _obey(self, prompt: Prompt, window: Window) -> None:
        prompting = Prompting(self._roster, self._seeding, self._history, window.size)
        if isinstance(prompt, MaskPrompt):
            prompting.mask(prompt)
        elif isinstance(prompt, ClickPrompt):
            prompting.click(prompt, lambda: self._lookout.propose(window))
        elif isinstance(prompt, RemovePrompt):
            prompting.remove(prompt.id, may_return=self._settings.auto_seed)
        else:
            self._drop_all()

    def _take_in(self, look: Look, window: Window) -> None:
        moved = self._history.bring_forward(look.findings.masks, look.stamp_us)
        self._reconciled_us = window.end_us
        self._seeding.reconcile(replace(look, findings=replace(look.findings, masks=moved)))

    def _overflow(self) -> list[Sighting]:
        """The objects past capacity, moved along since the segmenter saw them."""
        overflow = self._seeding.overflow
        if not overflow:
            return []
        moved = self._history.bring_forward(
            np.array([each.mask for each in overflow]), self._reconciled_us
        )
        return [
            Sighting(each.id, each.score, each.class_name, logits)
            for each, logits in zip(overflow, logits_of(moved), strict=True)
        ]
