"""Finds the scored inputs that a model was trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evseg_ros.inference.training_data import read_trained_on
from evseg_ros.offline.evaluation.case_runs import CaseRun
from evseg_ros.resources import EGMM_MODEL, SEGNET_MODEL, chosen_file
from evseg_ros.settings import NO_MODEL, Settings


class TrainingData(NamedTuple):
    """`digests` are of the pictures that a model's files record.

    `unrecorded` names the user's own files that record none, and so cannot be checked.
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
    trials: Sequence[CaseRun], data: TrainingData
) -> tuple[list[CaseRun], list[CaseRun]]:
    """Returns the trials that were trained on, and the held-out rest.

    One shared picture is enough, because the other frames of a recording show the same scene.
    """
    trained = [trial for trial in trials if trial.digests & data.digests]
    return trained, [trial for trial in trials if not trial.digests & data.digests]
