from itertools import islice

import numpy as np
import pytest

from support.optional import require

torch = require("torch")

from evseg_ros.errors import EvsegError
from evseg_ros.offline.training.replay import ReplayBuffer, mirrored
from evseg_ros.offline.training.targets import instance_targets
from evseg_ros.sensor.data import Size

SIZE = Size(64, 32)
CPU = torch.device("cpu")


def batch_of(instances, brightness=0):
    image = np.full((3, *SIZE.shape), brightness, np.float32)
    targets = instance_targets(instances, SIZE, np.random.default_rng(0))
    sample = targets | {"image": image, "events": image + instances}
    return {name: torch.tensor(array)[None] for name, array in sample.items()}


def two_objects():
    instances = np.zeros(SIZE.shape, np.uint8)
    instances[3:20, 2:21], instances[10:30, 21:45] = 1, 2
    return instances


def test_mirrored_targets_are_those_of_the_mirrored_picture():
    batch = batch_of(two_objects())
    found, expected = mirrored(batch, SIZE), batch_of(two_objects()[:, ::-1])
    assert found.keys() == expected.keys()
    for name in found.keys() - {"sampled", "masks"}:
        torch.testing.assert_close(found[name], expected[name])
    for cell, mask in zip(found["sampled"][0], found["masks"][0], strict=True):
        columns = mask.reshape(8, 16).any(dim=0).nonzero()
        left, _, right, _ = found["cell_boxes"][0, cell] * 16
        assert (columns.min(), columns.max() + 1) == (left.floor(), right.ceil())


def test_a_full_buffer_forgets_its_oldest_samples_and_mirrors_half_of_a_batch():
    buffer = ReplayBuffer(3, SIZE, CPU)
    for brightness in range(5):
        buffer.add(batch_of(two_objects(), brightness))
    for _ in range(2):
        batch = buffer.draw(200)
        assert batch["image"].unique().tolist() == [2, 3, 4]
        assert (batch["events"] - batch["image"])[:, 0, 5, 5].sum() == 100


def test_a_filming_error_reaches_the_trainer():
    def filmed():
        yield from [batch_of(two_objects())] * 2
        raise EvsegError("a bad picture")

    with pytest.raises(EvsegError, match="a bad picture"):
        list(islice(ReplayBuffer(4, SIZE, CPU).stream(filmed(), 2), 5))
