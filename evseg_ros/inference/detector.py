"""Runs the segmenter, Bimodal SegNet, and turns its outputs into candidate objects."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evseg_ros.arrays import Array
from evseg_ros.inference.inputs import resize
from evseg_ros.inference.model import Model
from evseg_ros.inference.proposals import MaskCandidates, select_candidates
from evseg_ros.resources import LARGE_MODEL, SEGNET_MODEL, chosen_file
from evseg_ros.sensor.data import Size
from evseg_ros.settings import NO_MODEL, InferenceSettings


@dataclass(frozen=True)
class Detection:
    """The segmenter's result for one keyframe.

    `class_names` has a name for each candidate. The names are empty if the model has no classes.
    """

    candidates: MaskCandidates
    class_names: list[str]


class Detector:
    def __init__(self, file: Path, settings: InferenceSettings) -> None:
        self.model = Model(file, "segnet", settings.provider, settings.threads)
        self._settings = settings

    def detect(self, inputs: dict[str, Array], min_score: float) -> Detection:
        """Segments one set of inputs. It keeps no state, so any thread may call it."""
        outputs = self.model.run(inputs)
        candidates = select_candidates(outputs, min_score, self._settings.max_objects)
        return self._classify(outputs, candidates)

    def _classify(self, outputs: dict[str, Array], candidates: MaskCandidates) -> Detection:
        """Gives each candidate the class that is most probable over its mask."""
        names, logits = self.model.info.classes, candidates.logits
        if not names:
            return Detection(candidates, [""] * len(logits))
        size = Size(logits.shape[2], logits.shape[1])
        probabilities = np.stack([resize(plane, size) for plane in outputs["classes"][1:]])
        likeliest = (probabilities[:, mask].sum(axis=1).argmax() for mask in logits > 0)
        return Detection(candidates, [names[index] for index in likeliest])


def open_detectors(settings: InferenceSettings) -> tuple[Detector, Detector | None]:
    """Returns the main detector, and the large detector that corrects it, if there is one.

    On a GPU, the large model is fast enough to be the main detector.
    """
    user_model = settings.segmenter_model if settings.mode == "egmm" else settings.model
    large = None
    # A model that was trained for one robot cell must not be overruled by the general large model.
    if settings.large_model != NO_MODEL and (settings.large_model or not user_model):
        large = Detector(chosen_file(settings.large_model, LARGE_MODEL), settings)
        if large.model.is_on_gpu:
            return large, None
    return Detector(chosen_file(user_model, SEGNET_MODEL), settings), large
