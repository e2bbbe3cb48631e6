"""An endless supply of training batches, filmed from labelled pictures."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import IterableDataset, default_collate, get_worker_info

from evseg_ros.arrays import Array
from evseg_ros.errors import EvsegError
from evseg_ros.inference.inputs import FRAMELESS_HISTORY_US, InputEncoder
from evseg_ros.sensor.data import Size
from evseg_ros.simulation.pictures import Picture, find_pictures, read_picture
from evseg_ros.simulation.samples import film_sample
from evseg_ros.training.targets import instance_targets

_ECHO_DELAY_SAMPLES = 128


class Batches(IterableDataset[dict[str, Tensor]]):
    """A folder is drawn from in proportion to its picture count to the power 0.75."""

    def __init__(
        self, folders: list[Path], size: Size, batch_size: int, classes: int, seed: tuple[int, ...]
    ) -> None:
        self._folders = [find_pictures(folder) for folder in folders]
        self._size, self._batch_size, self._classes, self._seed = size, batch_size, classes, seed

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        worker = get_worker_info()
        rng = np.random.default_rng([*self._seed, worker.id if worker else 0])
        samples = self._samples(rng)
        while True:
            batch = [next(samples) for _ in range(self._batch_size)]
            yield default_collate([s | instance_targets(s["instances"], rng) for s in batch])

    def _samples(self, rng: Generator) -> Iterator[dict[str, Array]]:
        """Filming costs half as much as learning does, so each sample comes again, mirrored."""
        shares = np.array([len(paths) for paths in self._folders]) ** 0.75
        echoes: deque[dict[str, Array]] = deque()
        while True:
            paths = self._folders[rng.choice(len(shares), p=shares / shares.sum())]
            sample = self._film(paths[rng.integers(len(paths))], rng)
            yield sample
            echoes.append({name: layer[..., ::-1].copy() for name, layer in sample.items()})
            if len(echoes) > _ECHO_DELAY_SAMPLES:
                yield echoes.popleft()

    def _film(self, path: Path, rng: Generator) -> dict[str, Array]:
        picture = read_picture(path)
        windows, instances = film_sample(picture, rng, FRAMELESS_HISTORY_US)
        encoder = InputEncoder(self._size)
        for window in windows[:-1]:
            encoder.remember(window)
        instances = cv2.resize(instances, self._size, interpolation=cv2.INTER_NEAREST_EXACT)
        sample = encoder.encode(windows[-1]) | {"instances": instances.astype(np.int32)}
        if self._classes:
            sample["classes"] = self._class_of_instance(picture, path).take(sample["instances"])
        return sample

    def _class_of_instance(self, picture: Picture, path: Path) -> Array:
        if picture.classes is None or picture.classes.max() >= self._classes:
            raise EvsegError(
                f"{path}: needs class/{path.stem}.png, with values below {self._classes}"
            )
        classes = np.zeros(int(picture.instances.max()) + 1, np.int32)
        classes[picture.instances] = picture.classes
        classes[0] = 0
        return classes
