"""Runs a frozen DINOv2 where samples are filmed, so that a replayed sample needs it only once."""

from collections.abc import Iterable, Iterator

import torch
from torch.utils.data import IterableDataset

from evseg_ros.offline.training.network.vit import Dinov2
from evseg_ros.offline.training.replay import Batch


class WithTokens(IterableDataset[Batch]):
    """A stream of batches to which DINOv2's features are added, as `tokens`."""

    def __init__(self, batches: Iterable[Batch], dinov2: Dinov2) -> None:
        self._batches, self._dinov2 = batches, dinov2

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._batches:
            with torch.no_grad():
                # One picture at a time fits in the processor's cache.
                tokens = torch.cat([self._dinov2(image[None].float()) for image in batch["image"]])
            yield batch | {"tokens": tokens.to(batch["image"].dtype)}
