"""Makes the segmenter's training batches, by filming labelled pictures without end."""

import time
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
from evseg_ros.errors import EvsegError
from evseg_ros.inference.inputs import FRAMELESS_HISTORY_US, InputEncoder
from evseg_ros.offline.simulation.datasets.cutouts import paste_cutouts
from evseg_ros.offline.simulation.datasets.pictures import Picture, find_pictures, read_picture
from evseg_ros.offline.simulation.datasets.samples import film_sample
from evseg_ros.offline.simulation.sensor.real_noise import RealNoise
from evseg_ros.offline.training.targets import instance_targets
from evseg_ros.sensor.data import DAVIS346, Size

_REPEAT_DELAY_SAMPLES = 128
_LIST_EVERY_S = 60
_PASTED_SHARE = 0.1
# A crop has half the pixels of a whole picture, but most of its objects.
_CROP = Size(224, 192)
_WHOLE_ONE_IN = 5
# PyTorch's cross entropy ignores this label.
_NO_CLASS = -100


class PictureSampler:
    """A sampler of picture files from several folders.

    A folder is drawn in proportion to its picture count to the power 0.75. Pictures that are added
    during a run join in, so views can be rendered while a GPU trains.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._list()

    def draw(self, rng: Generator) -> Path:
        if time.monotonic() - self._listed_at > _LIST_EVERY_S:
            self._list()
        paths = self._paths[rng.choice(len(self._shares), p=self._shares / self._shares.sum())]
        return paths[int(rng.integers(len(paths)))]

    def _list(self) -> None:
        self._paths = [find_pictures(folder) for folder in self._folders]
        self._shares = np.array([len(paths) for paths in self._paths]) ** 0.75
        self._listed_at = time.monotonic()


def sensor_part(crop: Size, whole: Size) -> Size:
    """Returns the size of the part of the sensor that a crop of the network's input shows."""
    return Size(*(np.multiply(crop, DAVIS346) // whole).tolist())


class Batches(IterableDataset[dict[str, Tensor]]):
    """An endless stream of the segmenter's batches, with their targets.

    Most of the first `cropped` batches hold twice as many samples, each of half the size. With
    `repeats`, each sample comes a second time, mirrored.
    """

    def __init__(
        self,
        folders: Sequence[Path],
        size: Size,
        batch_size: int,
        classes: int,
        seed: tuple[int, ...],
        *,
        cutouts: Sequence[Path] = (),
        cropped: int = 0,
        repeats: bool = True,
        noise: RealNoise | None = None,
    ) -> None:
        if cutouts and classes:
            raise EvsegError("cut-outs have no classes: give --cutouts or --classes, not both")
        if classes and not any((folder / "class").is_dir() for folder in folders):
            raise EvsegError("classes are named, but no folder has class/")
        self._pictures = PictureSampler(folders)
        self._cutouts = PictureSampler(cutouts) if cutouts else None
        self._size, self._batch_size, self._classes = size, batch_size, classes
        self._seed, self._cropped, self._repeats = seed, cropped, repeats
        self._noise = noise

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        worker = get_worker_info()
        first, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        rng = np.random.default_rng([*self._seed, first])
        wholes, crops = self._samples(self._size, rng), self._samples(_CROP, rng)
        for index in count(first, workers):
            if index < self._cropped and index % _WHOLE_ONE_IN:
                batch = islice(crops, 2 * self._batch_size)
            else:
                batch = islice(wholes, self._batch_size)
            yield default_collate(
                [
                    sample | instance_targets(sample["instances"], self._size, rng)
                    for sample in batch
                ]
            )

    def _samples(self, size: Size, rng: Generator) -> Iterator[dict[str, Array]]:
        """Yields samples, and their mirror images some time later.

        Filming costs half as much as learning does, so on a CPU it pays to repeat samples.
        """
        mirrored: deque[dict[str, Array]] = deque()
        while True:
            sample = self._film(self._pictures.draw(rng), size, rng)
            yield sample
            if self._repeats:
                mirrored.append({name: layer[..., ::-1].copy() for name, layer in sample.items()})
            if len(mirrored) > _REPEAT_DELAY_SAMPLES:
                yield mirrored.popleft()

    def _film(self, path: Path, size: Size, rng: Generator) -> dict[str, Array]:
        picture = read_picture(path)
        is_rendered = picture.depth_m is not None
        if self._cutouts and is_rendered and rng.random() < _PASTED_SHARE:
            picture = paste_cutouts(picture, read_picture(self._cutouts.draw(rng)), rng)
        on_sensor = sensor_part(size, self._size)
        windows, instances = film_sample(picture, on_sensor, rng, FRAMELESS_HISTORY_US, self._noise)
        encoder = InputEncoder(size)
        for window in windows[:-1]:
            encoder.remember(window)
        instances = cv2.resize(instances, size, interpolation=cv2.INTER_NEAREST_EXACT)
        sample = encoder.encode(windows[-1]) | {"instances": instances.astype(np.int32)}
        if self._classes:
            sample["classes"] = self._class_of_instance(picture, path).take(sample["instances"])
        return sample

    def _class_of_instance(self, picture: Picture, path: Path) -> Array:
        """Returns the class that most pixels of each instance have.

        It takes a vote, because users correct the instance masks and not the class masks.
        """
        votes = np.zeros((int(picture.instances.max()) + 1, self._classes), np.int32)
        if picture.classes is not None:
            if picture.classes.max() >= self._classes:
                raise EvsegError(f"{path}: its class/{path.stem}.png must be below {self._classes}")
            np.add.at(votes, (picture.instances[::2, ::2], picture.classes[::2, ::2]), np.int32(1))
        classes = np.where(votes[:, 1:].any(axis=1), votes[:, 1:].argmax(axis=1) + 1, _NO_CLASS)
        classes[0] = 0
        return classes.astype(np.int32)
