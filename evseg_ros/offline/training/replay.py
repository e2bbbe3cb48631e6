"""Provides a replay buffer, for a GPU that learns faster than the CPU can film samples."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from queue import Full, Queue
from threading import Event, Thread

import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from evseg_ros.offline.training.network.heads import CELL_STRIDE, PROTOTYPE_STRIDE
from evseg_ros.sensor.data import Size

Batch = dict[str, Tensor]

_WAITING_BATCHES = 8
# Learning starts once the buffer holds this many batches, so that none is learnt by heart.
_FEWEST_BATCHES = 8
# These hold values between -4 and 4, for which 16 bits are enough. They are most of a sample's
# bytes.
_HALVED = "image", "events", "masks", "edges"


class HalfPrecisionBatches(IterableDataset[Batch]):
    """A stream of batches in half precision, in which a sample takes 1.5 MB.

    It converts them in the process that films them.
    """

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._batches:
            del batch["instances"]
            yield batch | {name: batch[name].half() for name in _HALVED}


class ReplayBuffer:
    """A store, on the device, of the latest `capacity` samples of whole pictures."""

    def __init__(self, capacity: int, size: Size, device: torch.device) -> None:
        self._capacity, self._size, self._device = capacity, size, device
        self._samples: Batch = {}
        self.added = 0

    def add(self, batch: Batch) -> None:
        count = min(len(batch["image"]), self._capacity)
        slots = torch.arange(self.added, self.added + count, device=self._device) % self._capacity
        for name, values in batch.items():
            if name not in self._samples:
                shape = self._capacity, *values.shape[1:]
                self._samples[name] = values.new_empty(shape, device=self._device)
            self._samples[name][slots] = values[:count].to(self._device, non_blocking=True)
        self.added += count

    def draw(self, count: int) -> Batch:
        """Returns a batch of random samples, of which half are mirrored."""
        slots = torch.randint(min(self.added, self._capacity), (count,), device=self._device)
        batch = {name: values[slots] for name, values in self._samples.items()}
        half = {name: values[: count // 2] for name, values in batch.items()}
        for name, values in mirrored(half, self._size).items():
            half[name].copy_(values)
        return {n: v.float() if v.dtype == torch.half else v for n, v in batch.items()}

    def stream(self, filmed: Iterable[Batch], batch_size: int) -> Iterator[Batch]:
        """Yields batches without end.

        Before each batch it adds what has been filmed. It waits for samples only at the start.
        """
        arrivals: Queue[Batch | Exception] = Queue(_WAITING_BATCHES)
        is_over = Event()
        collector = Thread(target=_collect, args=(iter(filmed), arrivals, is_over), daemon=True)
        collector.start()
        fewest = min(_FEWEST_BATCHES * batch_size, self._capacity)
        try:
            while True:
                for _ in range(max(arrivals.qsize(), self.added < fewest)):
                    if isinstance(arrival := arrivals.get(), Exception):
                        raise arrival
                    self.add(arrival)
                if self.added >= fewest:
                    yield self.draw(batch_size)
        finally:
            is_over.set()
            collector.join()


def _collect(filmed: Iterator[Batch], arrivals: Queue[Batch | Exception], is_over: Event) -> None:
    def hand_over(arrival: Batch | Exception) -> None:
        while not is_over.is_set():
            with suppress(Full):
                arrivals.put(arrival, timeout=0.1)
                break

    try:
        while not is_over.is_set():
            hand_over(next(filmed))
    except Exception as error:  # The training thread raises it.
        hand_over(error)


def mirrored(batch: Batch, size: Size) -> Batch:
    """Swaps left and right in the inputs, classes and `instance_targets` of whole pictures."""
    cells, pixels = size.width // CELL_STRIDE, size.width // PROTOTYPE_STRIDE

    def flipped(name: str, axis: int, columns: int) -> Tensor:
        return torch.unflatten(batch[name], axis, (-1, columns)).flip(axis + 1).view_as(batch[name])

    # DINOv2's features of a mirrored picture are nearly its mirrored features.
    pictures = "image", "events", "classes", "tokens"
    result: Batch = {name: batch[name].flip(-1) for name in pictures if name in batch}
    result |= {name: flipped(name, 1, cells) for name in ("cell_weights", "background")}
    result |= {name: flipped(name, 2, pixels) for name in ("edges", "masks")}
    result["pixel_weights"] = flipped("pixel_weights", 1, pixels)
    for name, columns in (("cell_boxes", cells), ("pixel_boxes", pixels)):
        left, top, right, bottom = flipped(name, 1, columns).unbind(2)
        result[name] = torch.stack([1 - right, top, 1 - left, bottom], dim=2)
    result["sampled"] = batch["sampled"] + cells - 1 - 2 * (batch["sampled"] % cells)
    return result
