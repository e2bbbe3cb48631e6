"""Runs Bimodal SegNet on consecutive windows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.identities import KEEP_SCORE_SHARE, Identities
from evseg_ros.inference.inputs import InputEncoder, resize
from evseg_ros.inference.masks import Region, draw_masks
from evseg_ros.inference.model import Model
from evseg_ros.inference.presence import Presence
from evseg_ros.inference.proposals import select_candidates
from evseg_ros.resources import SEGNET_MODEL, shipped_file
from evseg_ros.sensor.data import Size
from evseg_ros.settings import InferenceSettings
from evseg_ros.windows.window import WINDOW_US, Window


@dataclass(frozen=True)
class Instance:
    """`region` encloses the object's pixels. `class_name` is empty if the model has no classes."""

    id: int
    score: float
    region: Region
    class_name: str


class Segmenter:
    def __init__(self, settings: InferenceSettings) -> None:
        path = Path(settings.model).expanduser() if settings.model else shipped_file(SEGNET_MODEL)
        self.model = Model(path, settings.mode, settings.provider, settings.threads)
        self._settings = settings
        self._encoder = InputEncoder(self.model.input_size)
        self._identities = Identities(settings.score_threshold)
        self._presence = Presence(settings.scene_threshold)
        self._previous: Window | None = None

    def segment(self, window: Window) -> tuple[Array, list[Instance]]:
        """An (H, W) uint16 image of ids, and its instances."""
        previous, self._previous = self._previous, window
        elapsed_windows = 1.0
        if previous and previous.epoch == window.epoch:
            elapsed_windows = max((window.end_us - previous.end_us) / WINDOW_US, 0.5)
        else:
            self._identities.forget()
            self._presence.forget()

        outputs = self.model.run(self._encoder.encode(window))
        min_score = KEEP_SCORE_SHARE * self._settings.score_threshold
        candidates = select_candidates(outputs, min_score, self._settings.max_objects)
        candidates = self._presence.admit(candidates)
        found = self._identities.assign(candidates, elapsed_windows)
        logits = candidates.logits[[each.index for each in found]]
        labels, regions = draw_masks(logits, [each.id for each in found], window.size)

        instances = []
        for each, region, class_name in zip(
            found, regions, self._classify(outputs, logits), strict=True
        ):
            mask = labels[region] == each.id
            if np.count_nonzero(mask) >= self._settings.min_area_px:
                instances.append(Instance(each.id, each.score, region, class_name))
            else:
                labels[region][mask] = 0
        return labels, instances

    def _classify(self, outputs: dict[str, Array], logits: Array) -> list[str]:
        """The object class that is likeliest over each mask."""
        names = self.model.info.classes
        if not names:
            return [""] * len(logits)
        size = Size(logits.shape[2], logits.shape[1])
        chances = np.stack([resize(plane, size) for plane in outputs["classes"][1:]])
        return [names[chances[:, mask].sum(axis=1).argmax()] for mask in logits > 0]
