"""Holds Bimodal SegNet, and turns its outputs into objects."""

from dataclasses import dataclass

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.inputs import resize
from evseg_ros.inference.model import Model
from evseg_ros.inference.proposals import Candidates, select_candidates
from evseg_ros.resources import SEGNET_MODEL, chosen_file
from evseg_ros.sensor.data import Size
from evseg_ros.settings import InferenceSettings


@dataclass(frozen=True)
class Detection:
    """`class_names` has one for each candidate, empty if the model has no classes."""

    candidates: Candidates
    class_names: list[str]


class Detector:
    """An empty `path` means the shipped model."""

    def __init__(self, path: str, settings: InferenceSettings) -> None:
        file = chosen_file(path, SEGNET_MODEL)
        self.model = Model(file, "segnet", settings.provider, settings.threads)
        self._settings = settings

    def detect(self, inputs: dict[str, Array], min_score: float) -> Detection:
        """Keeps no state, so any thread may call it."""
        outputs = self.model.run(inputs)
        candidates = select_candidates(outputs, min_score, self._settings.max_objects)
        return self._classify(outputs, candidates)

    def _classify(self, outputs: dict[str, Array], candidates: Candidates) -> Detection:
        """Names the object class that is likeliest over each mask."""
        names, logits = self.model.info.classes, candidates.logits
        if not names:
            return Detection(candidates, [""] * len(logits))
        size = Size(logits.shape[2], logits.shape[1])
        chances = np.stack([resize(plane, size) for plane in outputs["classes"][1:]])
        likeliest = (chances[:, mask].sum(axis=1).argmax() for mask in logits > 0)
        return Detection(candidates, [names[index] for index in likeliest])
