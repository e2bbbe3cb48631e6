"""Makes the tracker's training batches, which hold clips of 5 windows.

Each row of a batch plays a longer sequence, one clip after another. The trainer carries the memory
from clip to clip, so the tracker learns to recover from its own drift.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import IterableDataset, default_collate, get_worker_info

from evseg_ros.arrays import Array
from evseg_ros.inference.inputs import InputEncoder, encode_voxels
from evseg_ros.offline.simulation.datasets.animation_sampler import AnimationSampler
from evseg_ros.offline.simulation.datasets.pictures import read_picture
from evseg_ros.offline.simulation.datasets.sequences import film_sequence
from evseg_ros.offline.simulation.scenes.assets import Assets
from evseg_ros.offline.training.batches import PictureSampler, sensor_part
from evseg_ros.offline.training.network.mask_decoder import MASK_STRIDE
from evseg_ros.offline.training.network.motion import FLOW_STRIDE
from evseg_ros.offline.training.targets import cover
from evseg_ros.sensor.data import Size

CLIP_WINDOWS = 5
OBJECTS = 4

_CROP = Size(192, 144)
_MIN_AREA_PX = 30
_REPEAT_DELAY_SEQUENCES = 10
# Each sequence is also played with these three flips, as filming costs more than learning does.
_FLIPS = ((-1,), (-2,), (-2, -1))

# This maps the name of each input and target to its array, whose first axis is time.
Layers = dict[str, Array]


class ClipBatches(IterableDataset[dict[str, Tensor]]):
    """An endless stream of the tracker's batches.

    The first `cropped` batches hold twice as many clips, each of half the size.

    The inputs and the targets all start with the axes (B, 5). The targets are `masks` (4, H/4, W/4)
    and `flow` (2, H/8, W/8). `is_first` (B,) marks the start of a sequence, and `stream` tells
    apart the processes that make batches.
    """

    def __init__(
        self,
        folders: Sequence[Path],
        size: Size,
        batch_size: int,
        seed: tuple[int, ...],
        *,
        cutouts: Sequence[Path] = (),
        assets: Assets | None = None,
        cropped: int = 0,
        clips_per_sequence: Sequence[int] = (3, 4, 6, 10),
    ) -> None:
        self._pictures, self._photos = PictureSampler(folders), PictureSampler(cutouts or folders)
        self._assets, self._clips_per_sequence = assets or Assets(), clips_per_sequence
        self._size, self._batch_size, self._seed, self._cropped = size, batch_size, seed, cropped

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        worker = get_worker_info()
        first, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        rng = np.random.default_rng([*self._seed, first])
        crops = self._batches(_CROP, 2 * self._batch_size, rng)
        wholes = self._batches(self._size, self._batch_size, rng)
        for index in count(first, workers):
            if index >= self._cropped:
                crops = wholes
            yield next(crops) | {"stream": default_collate([first])}

    def _batches(self, size: Size, clips: int, rng: Generator) -> Iterator[dict[str, Tensor]]:
        sequences = self._sequences(size, rng)
        rows = [_clips(sequences) for _ in range(clips)]
        while True:
            yield default_collate([next(row) for row in rows])

    def _sequences(self, size: Size, rng: Generator) -> Iterator[tuple[Layers, tuple[int, ...]]]:
        sampler = AnimationSampler(
            lambda: read_picture(self._pictures.draw(rng)),
            lambda: read_picture(self._photos.draw(rng)),
            self._assets,
            sensor_part(size, self._size),
            rng,
        )
        recent: deque[Layers] = deque(maxlen=len(_FLIPS) * _REPEAT_DELAY_SEQUENCES + 1)
        while True:
            length = CLIP_WINDOWS * int(rng.choice(self._clips_per_sequence))
            if sequence := _film(sampler, size, length, rng):
                recent.appendleft(sequence)
                yield sequence, ()
                yield from zip(
                    list(recent)[_REPEAT_DELAY_SEQUENCES::_REPEAT_DELAY_SEQUENCES],
                    _FLIPS,
                    strict=False,
                )


def _clips(sequences: Iterator[tuple[Layers, tuple[int, ...]]]) -> Iterator[Layers]:
    for sequence, flips in sequences:
        for start in range(0, len(sequence["masks"]), CLIP_WINDOWS):
            clip = {
                name: np.flip(layer[start : start + CLIP_WINDOWS], flips).copy()
                for name, layer in sequence.items()
            }
            for axis in flips:
                clip["flow"][:, -1 - axis] *= -1
            yield clip | {"is_first": np.array(start == 0)}


def _film(sampler: AnimationSampler, size: Size, length: int, rng: Generator) -> Layers:
    """Returns the inputs and targets of one sequence, or nothing if it has no object to track."""
    animation = sampler.animate(length + 3)
    encoder = InputEncoder(size)
    steps: list[Layers] = []
    slot_of_label = np.zeros(256, np.uint8)
    to_cells = np.divide(size, animation.size, dtype=np.float32) / FLOW_STRIDE
    cells = size.width // FLOW_STRIDE, size.height // FLOW_STRIDE
    # The first window may have had no time for a frame.
    for window in islice(film_sequence(animation, rng), 1, length + 1):
        instances, flow = animation.truth(window.end_us)
        instances = cv2.resize(instances, size, interpolation=cv2.INTER_NEAREST_EXACT)
        if not steps:
            labels = np.flatnonzero(np.bincount(instances.ravel())[1:] >= _MIN_AREA_PX) + 1
            if len(labels) == 0:
                return {}
            chosen = rng.permutation(labels)[: rng.choice([1, 2, OBJECTS], p=[0.1, 0.1, 0.8])]
            slot_of_label[chosen] = np.arange(len(chosen)) + 1
        masks = cover(cv2.LUT(instances, slot_of_label), OBJECTS + 1, MASK_STRIDE)[1:]
        flow = cv2.resize(flow[::2, ::2], cells, interpolation=cv2.INTER_AREA) * to_cells
        steps.append(
            encoder.encode(window)
            | {
                "voxels": encode_voxels(window, size),
                "masks": masks.reshape(OBJECTS, -1, size.width // MASK_STRIDE),
                "flow": flow.transpose(2, 0, 1),
            }
        )
    if len(steps) < length:
        return {}
    return {name: np.stack([step[name] for step in steps]) for name in steps[0]}
