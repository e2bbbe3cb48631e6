"""Released checkpoints still give the same network, and their runs can be resumed."""

import numpy as np
import pytest

from support.optional import require

require("torch")

import torch

from evseg_ros.inference.model import Model
from evseg_ros.offline.training.checkpoints import CHECKPOINT_NAME, Checkpoint
from evseg_ros.offline.training.export import Deployed
from evseg_ros.offline.training.network.egmm import MemoryTensors
from evseg_ros.offline.training.network.presets import PRESETS, TrackerDesign
from evseg_ros.offline.training.recipes import Recipe
from evseg_ros.offline.training.trainer import Trainer
from support.released import released


def run_segmenter(network, inputs):
    return Deployed(network)(inputs["image"], inputs["events"])


def run_tracker(network, inputs):
    features = network.encode(inputs["image"], inputs["events"], inputs["voxels"])
    memory = MemoryTensors(*(inputs[name] for name in MemoryTensors._fields))
    return network.step(features, memory, inputs["shapes"], inputs["renew"]).memory


@pytest.mark.parametrize(("kind", "run"), [("segnet", run_segmenter), ("egmm", run_tracker)])
def test_a_released_checkpoint_computes_what_its_release_exported(tmp_path, kind, run):
    network = Checkpoint.load(released(f"{kind}.pt", tmp_path)).averaged_network()
    model, rng = Model(released(f"{kind}.onnx", tmp_path), kind), np.random.default_rng(0)
    inputs = {name: rng.random(shape, np.float32) for name, shape in model.info.inputs.items()}
    with torch.no_grad():
        outputs = run(network, {name: torch.tensor(array)[None] for name, array in inputs.items()})
    for (name, expected), output in zip(model.run(inputs).items(), outputs, strict=True):
        assert expected.std() > 0, name
        np.testing.assert_allclose(output[0], expected, rtol=1e-3, atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("kind", "fields"),
    [("segnet", {"classes": ("box", "lid")}), ("egmm", {"tracker": TrackerDesign()})],
)
def test_a_released_run_resumes_with_its_optimisers_state(tmp_path, kind, fields):
    released(f"{kind}.pt", tmp_path).rename(tmp_path / CHECKPOINT_NAME)
    folders = [released("labelled", tmp_path)]
    recipe = Recipe(folders, PRESETS["realtime"], 2, 2, learning_rate=1e-3, **fields)
    [loss] = Trainer(recipe, tmp_path).train()
    assert np.isfinite(loss)
    resumed = Checkpoint.load(tmp_path)
    adam_steps = {int(state["step"]) for state in resumed.optimisers[1]["state"].values()}
    assert resumed.step == max(adam_steps) == 2
