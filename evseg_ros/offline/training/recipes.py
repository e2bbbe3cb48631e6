"""Describes what a run trains, and on what data. The trainer is the same for both models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import IterableDataset

from evseg_ros.errors import EvsegError
from evseg_ros.inference.training_data import picture_digest, split_digests
from evseg_ros.offline.simulation.datasets.pictures import find_pictures, pictures_in
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.simulation.sensor.real_noise import RealNoise
from evseg_ros.offline.training.batches import Batches
from evseg_ros.offline.training.checkpoints import Checkpoint, build_network, class_count
from evseg_ros.offline.training.clip_batches import ClipBatches
from evseg_ros.offline.training.distillation import DistillationObjective
from evseg_ros.offline.training.losses import segnet_losses
from evseg_ros.offline.training.network.egmm import EgmmNet
from evseg_ros.offline.training.network.presets import PRESETS, Architecture, TrackerDesign
from evseg_ros.offline.training.network.segnet import BimodalSegNet, channels_last_inputs
from evseg_ros.offline.training.pruning import PruningObjective, prune
from evseg_ros.offline.training.pseudo_labels import write_pseudo_labels
from evseg_ros.offline.training.replay import HalfPrecisionBatches
from evseg_ros.offline.training.unrolling import Unrolled
from evseg_ros.sensor.data import Size

# This share of a run sees mostly crops. The rest sees only whole pictures, as the robot will.
_CROPPED_SHARE = 0.88
_PRUNING_SAMPLES = 200
# Small batches reach a replay buffer sooner, and take less shared memory on their way.
_FILMED_TOGETHER = 16
_PSEUDO_LABELS = "model_labelled"


@dataclass(frozen=True)
class Recipe:
    """All that a run needs to know.

    With a `tracker`, the run trains that on the trunk of `initial`. Without one, it trains a
    segmenter. `batch_size` is for each process, and `workers` are extra processes that film
    samples.

    With `slim`, the segmenter `initial` is pruned to that tolerance, and the pruned network learns
    to match it. `teacher` is a segmenter to learn from beside the labels, and it also labels the
    photos in the `unlabelled` folders.

    `replay` is the replay buffer's size in samples; with zero, each batch is filmed anew. `noise`
    lists recordings to take real noise from. With `frozen_vit`, DINOv2 does not learn, and the
    workers run it once for each sample. With `train_encoders`, a tracker's trunk learns too.
    """

    folders: list[Path]
    architecture: Architecture
    steps: int
    batch_size: int
    learning_rate: float
    classes: tuple[str, ...] = ()
    cutouts: Sequence[Path] = ()
    pretrained: bool = True
    initial: Path | None = None
    workers: int = 0
    seed: int = 0
    tracker: TrackerDesign | None = None
    assets: Assets | None = None
    weight_decay: float = 0.03
    muon: bool = True
    slim: float = 0.0
    teacher: Path | None = None
    replay: int = 0
    unlabelled: Sequence[Path] = ()
    noise: Sequence[Path] = ()
    frozen_vit: bool = False
    train_encoders: bool = False

    def with_pseudo_labels(self, run: Path, teacher: Callable[[], BimodalSegNet]) -> "Recipe":
        """Returns this recipe with one more folder, which holds the teacher's labels.

        That folder is kept in the run's folder, where a resumed run finds it.
        """
        if not self.unlabelled:
            return self
        folder = run / _PSEUDO_LABELS
        if not folder.is_dir():
            write_pseudo_labels(teacher(), self.unlabelled, folder)
        return replace(self, folders=[*self.folders, folder])

    def picture_digests(self) -> frozenset[str]:
        """Identifies the pictures that the run learns from, for `evseg evaluate` to warn of."""
        labelled = (find_pictures(folder) for folder in (*self.folders, *self.cutouts))
        folders = (*labelled, *map(pictures_in, self.unlabelled))
        return frozenset(picture_digest(path) for paths in folders for path in paths)

    def batches(self, step: int, rank: int) -> IterableDataset[dict[str, Tensor]]:
        """Returns the batches from that step on, for the process of that rank."""
        size, seed = self.architecture.input_size, (self.seed, step, rank)
        cropped = int(_CROPPED_SHARE * self.steps) - step
        if self.tracker:
            return ClipBatches(
                self.folders,
                Size(*self.tracker.input_size),
                self.batch_size,
                seed,
                cutouts=self.cutouts,
                assets=self.assets,
                cropped=cropped,
            )
        classes = class_count(self.classes)
        batches = Batches(
            self.folders,
            size,
            min(self.batch_size, _FILMED_TOGETHER) if self.replay else self.batch_size,
            classes,
            seed,
            cutouts=self.cutouts,
            cropped=0 if self.replay else cropped,
            repeats=not self.replay,
            noise=RealNoise.read(self.noise) if self.noise else None,
        )
        return HalfPrecisionBatches(batches) if self.replay else batches

    def objective(
        self, network: BimodalSegNet | EgmmNet, teacher: Callable[[], BimodalSegNet]
    ) -> nn.Module:
        """Returns a module that takes a batch, and gives the network's weighted losses by name."""
        if isinstance(network, EgmmNet):
            return Unrolled(network)
        if self.teacher:
            return DistillationObjective(network, teacher())
        return (
            PruningObjective(network, self._unpruned())
            if self.slim
            else _SegmenterObjective(network)
        )

    def new_network(self) -> BimodalSegNet | EgmmNet:
        if not (self.initial or self.slim):
            if self.tracker:
                raise EvsegError("a tracker starts from a segmenter or a tracker: give --init")
            return build_network(self.architecture, self.classes, None, pretrained=self.pretrained)
        if self.slim:
            student, batches = self._unpruned(), self.batches(self.steps, 0)
            prune(student, islice(batches, 1 + _PRUNING_SAMPLES // self.batch_size), self.slim)
            return student
        initial = self._initial()
        architecture = replace(self.architecture, inner_widths=initial.architecture.inner_widths)
        network = build_network(architecture, self.classes, self.tracker)
        weights = {
            name: tensor
            for name, tensor in initial.averaged_weights.items()
            if initial.classes == self.classes or not name.startswith("class_head")
        }
        grows = self.pretrained and self._grows_from(initial)
        if grows and isinstance(network, BimodalSegNet) and network.vit:
            network.vit.load_pretrained()
        network.load_state_dict(weights, strict=False)
        network.trained_on = split_digests(initial.trained_on)
        return network

    def load_teacher(self) -> BimodalSegNet:
        teacher = Checkpoint.load(self.teacher).averaged_network() if self.teacher else None
        if not isinstance(teacher, BimodalSegNet) or teacher.architecture == PRESETS["paper"]:
            raise EvsegError(f"{self.teacher}: a teacher is a large or realtime segmenter")
        return teacher

    def _initial(self) -> Checkpoint:
        if not self.initial:
            raise EvsegError("--slim needs the segmenter to learn from: give --init")
        initial = Checkpoint.load(self.initial)
        if not (self.architecture.extends(initial.architecture) or self._grows_from(initial)):
            raise EvsegError(f"{self.initial}: holds weights for another preset")
        return initial

    def _grows_from(self, initial: Checkpoint) -> bool:
        """Returns whether a large network starts from a realtime one, whose layers it has."""
        return self.architecture == PRESETS["large"] and initial.architecture == PRESETS["realtime"]

    def _unpruned(self) -> BimodalSegNet:
        initial = self._initial()
        teacher = initial.averaged_network()
        if not isinstance(teacher, BimodalSegNet) or initial.classes != self.classes:
            raise EvsegError(f"{self.initial}: only a segmenter of these classes can be slimmed")
        return teacher


class _SegmenterObjective(nn.Module):
    def __init__(self, network: BimodalSegNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        image, events = channels_last_inputs(batch)
        maps = self.network(image, events, batch.get("tokens"))
        with torch.autocast(image.device.type, enabled=False):
            return segnet_losses(maps, batch, self.network.architecture.input_size)
