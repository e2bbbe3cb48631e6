"""Recipes, kills and several processes."""

import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from support.optional import require

torch = require("torch")

from evseg_ros.cli.main import main
from evseg_ros.errors import EvsegError
from evseg_ros.offline.simulation.datasets.pictures import Picture, write_classes, write_picture
from evseg_ros.offline.training.checkpoints import Checkpoint
from evseg_ros.offline.training.losses import _class_loss
from evseg_ros.offline.training.muon import Float32Muon
from evseg_ros.offline.training.recipe_files import RECIPES, read_options
from support.streams import ROOT

TRAIN = """
import sys, evseg_ros.offline.training.trainer as trainer
from evseg_ros.cli.main import main
trainer._SAVE_EVERY_S, trainer._LOG_EVERY_STEPS = {save_every_s}, 1
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def train(tmp_path):
    """The command's start. One picture has classes, and one has none."""
    instances = np.zeros((120, 160), np.uint8)
    instances[30:70, 20:60], instances[60:100, 90:140] = 1, 2
    rgb = np.dstack([60 + 70 * instances] * 3)
    write_picture(tmp_path / "set", "a", Picture(rgb, instances, classes=instances))
    write_picture(tmp_path / "set", "b", Picture(rgb, instances))
    write_classes(tmp_path / "set", ["bolt", "nut"])
    return ["train", str(tmp_path / "set"), "--batch-size", "2"]


def logged_steps(run):
    return [json.loads(line)["step"] for line in (run / "losses.jsonl").read_text().splitlines()]


def test_the_shipped_recipes_load_and_have_the_papers_values():
    assert {path.stem for path in (ROOT / "config" / "recipes").iterdir()} == set(RECIPES)
    *_, segnet, egmm = map(read_options, RECIPES)
    assert (segnet.learning_rate, segnet.batch_size, segnet.epochs) == (1e-3, 30, 100)
    assert (egmm.learning_rate, egmm.weight_decay, egmm.steps) == (2e-4, 0.07, 50_000)


def test_a_mistake_in_a_recipe_is_named_by_its_line(tmp_path):
    (tmp_path / "a.yaml").write_text("steps: 5\nlearning_rat: 0.1\n")
    with pytest.raises(EvsegError, match=r"a\.yaml: line 2: learning_rat"):
        read_options(str(tmp_path / "a.yaml"))


def test_a_recipe_file_sets_epochs_and_the_optimiser(train, tmp_path, capsys):
    (recipe := tmp_path / "a.yaml").write_text("init: shipped\nepochs: 2\noptimiser: adamw\n")
    assert main([*train, "--recipe", str(recipe), "--out", str(tmp_path / "run")]) == 0
    saved = Checkpoint.load(tmp_path / "run")
    assert (saved.step, saved.classes) == (2, ("bolt", "nut"))
    assert "exp_avg_sq" in saved.optimisers[0]["state"][0]
    assert "<polyline" in (tmp_path / "run" / "curves.html").read_text()
    assert main([*train, "--recipe", "finetune", "--out", str(tmp_path / "run")]) == 1
    assert "another optimiser" in capsys.readouterr().err


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muon_in_float32_takes_pytorchs_steps(shape):
    start, *gradients = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    moves = []
    for kind in (torch.optim.Muon, Float32Muon):
        matrix = start.clone()
        optimiser = kind([matrix], lr=0.1, weight_decay=0.3, adjust_lr_fn="match_rms_adamw")
        for matrix.grad in gradients:
            optimiser.step()
        moves.append(matrix - start)
    assert (moves[0] - moves[1]).norm() < 0.03 * moves[0].norm()


def test_a_small_class_counts_about_as_much_as_the_background():
    classes = torch.zeros(1, 100, 100, dtype=torch.long)
    classes[0, :10], classes[0, -1] = 1, -100
    always_background = torch.tensor([9.0, 0, 0]).view(1, 3, 1, 1).expand(1, 3, 100, 100)
    assert 4 < _class_loss(always_background, classes) < 4.5


def test_a_killed_run_resumes_and_its_log_has_each_step_once(train, tmp_path):
    run = tmp_path / "run"
    arguments = [*train, "--recipe", "finetune", "--out", str(run)]
    with subprocess.Popen([sys.executable, "-c", TRAIN.format(save_every_s=1), *arguments]) as job:
        while not (run / "checkpoint.pt").exists():
            assert job.poll() is None
            time.sleep(0.05)
        saved = logged_steps(run)[-1]
        while logged_steps(run)[-1] == saved:
            time.sleep(0.05)
        job.kill()
    step = Checkpoint.load(run).step
    assert main([*arguments, "--steps", str(step + 1)]) == 0
    assert logged_steps(run) == list(range(1, step + 2))


def test_two_processes_train_and_resume_with_no_folder_in_common(train, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    environment = os.environ | meeting | {"WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    for steps in (2, 3):
        command = [sys.executable, "-m", "evseg_ros", *train, "--recipe", "finetune"]
        jobs = [
            subprocess.Popen(
                [*command, "--steps", str(steps), "--out", str(tmp_path / rank)],
                env=environment | {"RANK": rank, "CUDA_VISIBLE_DEVICES": ""},
            )
            for rank in "01"
        ]
        try:
            assert [job.wait(200) for job in jobs] == [0, 0]
        finally:
            for job in jobs:
                job.kill()
    assert logged_steps(tmp_path / "0") == [2, 3]
    assert not (tmp_path / "1").exists()
