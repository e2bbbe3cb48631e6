"""Finds the scored inputs that a model was trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evseg_ros.inference.training_data import read_trained_on
from evseg_ros.offline.evaluation.case_runs import CaseRun
from evseg_ros.resources import EGMM_MODEL, SEGNET_MODEL, chosen_file
from evseg_ros.settings import NO_MODEL, Settings


class TrainingData(NamedTuple):
    """The record of what a model was trained on.

    `digests` identify the training pictures that the model's files list. `unrecorded` names the
    user's own model files that list none, and so cannot be checked.
    """

    digests: frozenset[str] = frozenset()
    unrecorded: tuple[str, ...] = ()


def training_data(settings: Settings) -> TrainingData:
    """Reads the mode's model, and the segmenters that the settings give to work beside it."""
    is_tracker = settings.mode == "egmm"
    beside = [settings.large_model, settings.segmenter_model if is_tracker else ""]
    files = {name: Path(name).expanduser() for name in beside if name not in ("", NO_MODEL)}
    files[settings.model] = chosen_file(settings.model, EGMM_MODEL if is_tracker else SEGNET_MODEL)
    records = {name: read_trained_on(path) for name, path in files.items()}
    unrecorded = tuple(name for name, digests in records.items() if name and not digests)
    return TrainingData(frozenset().union(*records.values()), unrecorded)


def split_by_training(
    runs: Sequence[CaseRun], data: TrainingData
) -> tuple[list[CaseRun], list[CaseRun]]:
    """Returns the runs whose cases were trained on, and then the held-out runs.

    One shared picture is enough, because the other frames of a recording show the same scene.
    """
    trained = [run for run in runs if run.digests & data.digests]
    return trained, [run for run in runs if not run.digests & data.digests]
