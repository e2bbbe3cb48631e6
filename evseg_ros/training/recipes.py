"""What a run trains, and on what. The trainer is the same for both kinds of model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import IterableDataset

from evseg_ros.sensor.data import Size
from evseg_ros.simulation.assets import Assets
from evseg_ros.training.batches import Batches
from evseg_ros.training.checkpoints import class_count
from evseg_ros.training.clip_batches import ClipBatches
from evseg_ros.training.losses import segnet_losses
from evseg_ros.training.network.egmm import EgmmNet
from evseg_ros.training.network.presets import Architecture, TrackerDesign
from evseg_ros.training.network.segnet import BimodalSegNet
from evseg_ros.training.unrolling import Unrolled

# The rest of a run sees only whole pictures, as the robot will.
_CROPPED_SHARE = 0.88


@dataclass(frozen=True)
class Recipe:
    """With a `tracker`, it trains that on the trunk of `initial`; without, a segmenter.

    `batch_size` is for each process. `workers` are extra processes that film samples.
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

    def batches(self, step: int, rank: int) -> IterableDataset[dict[str, Tensor]]:
        """From that step on, for that process."""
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
        return Batches(
            self.folders,
            size,
            self.batch_size,
            classes,
            seed,
            cutouts=self.cutouts,
            cropped=cropped,
        )


def objective(network: BimodalSegNet | EgmmNet) -> nn.Module:
    """A module that takes a batch, and gives the network's weighted losses by name."""
    return Unrolled(network) if isinstance(network, EgmmNet) else _Segmented(network)


class _Segmented(nn.Module):
    def __init__(self, network: BimodalSegNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        image, events = (
            batch[name].contiguous(memory_format=torch.channels_last)
            for name in ("image", "events")
        )
        maps = self.network(image, events)
        with torch.autocast(image.device.type, enabled=False):
            return segnet_losses(maps, batch, self.network.architecture.input_size)
