import json
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from support.optional import require

torch = require("torch")

from evseg_ros.cli.main import main
from evseg_ros.files import write_image
from evseg_ros.inference.proposals import select_candidates
from evseg_ros.inference.training_data import picture_digest, read_trained_on
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.offline.simulation.datasets.pictures import Picture, write_picture
from evseg_ros.offline.training.batches import Batches
from evseg_ros.offline.training.checkpoints import Checkpoint
from evseg_ros.offline.training.losses import segnet_losses
from evseg_ros.offline.training.network.heads import InstanceHead, to_proposals
from evseg_ros.offline.training.network.presets import PRESETS
from evseg_ros.offline.training.network.segnet import Maps
from evseg_ros.offline.training.targets import instance_targets
from evseg_ros.pipeline import Pipeline
from evseg_ros.sensor.data import Size
from evseg_ros.settings import Settings
from evseg_ros.tracking.drawing import draw_instances
from evseg_ros.tracking.prompts import MaskPrompt
from evseg_ros.tracking.templates import MaskTemplate, masks_of_logits
from support.streams import ROOT, demo_start


def test_the_losses_teach_the_head_what_the_runtime_reads():
    """Fits the head alone, on fixed features, to two touching twins and a ring."""
    size = Size(96, 64)
    truth = np.zeros(size.shape, np.uint8)
    truth[8:30, 8:30], truth[8:30, 30:52] = 1, 2
    cv2.circle(truth, (70, 42), 14, 3, 8)
    torch.manual_seed(0)
    rng, head = np.random.default_rng(0), InstanceHead(64, 384, 64, 12, separable=True)
    features = torch.randn(1, 64, 8, 12), torch.eye(384).reshape(1, 384, 16, 24) * 10
    optimiser = torch.optim.Adam(head.parameters(), 0.01)
    for _ in range(200):
        batch = {
            name: torch.tensor(array)[None]
            for name, array in instance_targets(truth, size, rng).items()
        }
        optimiser.zero_grad()
        sum(segnet_losses(Maps(*head(*features), None), batch, size).values()).backward()
        optimiser.step()

    proposals = to_proposals(*head(*features), size)
    outputs = {name: tensor[0].detach().numpy() for name, tensor in proposals._asdict().items()}
    outputs["scores"] = 1 / (1 + np.exp(-outputs["score_logits"]))
    logits = select_candidates(outputs, 0.5, 10).logits
    assert len(logits) == 3
    templates = dict(enumerate(map(MaskTemplate.of, masks_of_logits(logits)), start=1))
    assert overlap(truth, draw_instances(templates, size, 1)[0]).f > 0.9


@pytest.fixture
def pictures(tmp_path):
    instances = np.zeros((120, 160), np.uint8)
    instances[30:70, 20:60], instances[60:100, 90:140] = 1, 2
    write_picture(tmp_path / "set", "a", Picture(np.dstack([60 + 70 * instances] * 3), instances))
    (tmp_path / "set" / "class").mkdir()
    write_image(tmp_path / "set" / "class" / "a.png", instances)
    return tmp_path / "set"


def test_train_resume_export_and_run(pictures, tmp_path, capsys):
    run, model = tmp_path / "run", tmp_path / "model.onnx"
    train = ["train", str(pictures), "--out", str(run), "--from-scratch", "--batch-size", "2"]
    assert main([*train, "--steps", "2", "--classes", "cup", "box"]) == 0
    first = Checkpoint.load(run)
    assert main([*train, "--steps", "3", "--classes", "cup", "box"]) == 0
    second = Checkpoint.load(run)
    logged = [json.loads(line) for line in (run / "losses.jsonl").read_text().splitlines()]
    assert [line["step"] for line in logged] == [first.step, second.step] == [2, 3]
    assert logged[-1]["classes"] > 0
    assert second.optimisers[1]["state"][0]["step"] == 3
    for name in ("pyramid.output.0.weight", "class_head.weight"):
        assert 0 < (second.weights[name] - first.weights[name]).abs().max() < 0.01

    assert main([*train, "--steps", "4"]) == 1
    assert "other classes" in capsys.readouterr().err

    assert main(["export", str(run), "--out", str(model), "--int8", str(pictures)]) == 0
    assert main(["export", str(run), "--out", str(model)]) == 1
    assert read_trained_on(model) == {picture_digest(pictures / "rgb" / "a.jpg")}
    assert bytes(tmp_path) not in model.read_bytes()
    pipeline = Pipeline(
        Settings(model=str(model), scene_threshold=0).model_copy(update={"score_threshold": 0.0})
    )
    result = next(pipeline.run(demo_start()))
    assert result.objects
    assert {found.class_name for found in result.objects} <= {"cup", "box"}


def test_weights_keep_the_record_of_their_pictures_through_init(pictures, tmp_path):
    instances = np.zeros((120, 160), np.uint8)
    instances[20:80, 50:110] = 1
    write_picture(tmp_path / "more", "a", Picture(np.dstack([200 * instances] * 3), instances))
    train = ["train", "--from-scratch", "--batch-size", "2", "--steps", "1", "--out"]
    first, second, weights = (str(tmp_path / name) for name in ("first", "second", "first.pt"))
    assert main([*train, first, str(pictures)]) == 0
    assert main(["export", first, "--out", weights]) == 0
    assert main([*train, second, str(tmp_path / "more"), "--init", weights]) == 0
    network = Checkpoint.load(tmp_path / "second").averaged_network()
    assert len(network.trained_on) == 2
    assert network.trained_on == set(map(picture_digest, tmp_path.glob("*/rgb/a.jpg")))


def test_a_checkpoint_from_before_the_refiner_resumes_starts_a_run_and_exports(
    pictures, tmp_path, monkeypatch
):
    old, new = tmp_path / "old", tmp_path / "new"
    train = ["train", str(pictures), "--from-scratch", "--batch-size", "2"]
    with monkeypatch.context() as patch:
        patch.setitem(PRESETS, "realtime", replace(PRESETS["realtime"], refiner_width=0))
        assert main([*train, "--out", str(old), "--steps", "1"]) == 0
    state = torch.load(old / "checkpoint.pt")
    del state["architecture"]["refiner_width"], state["architecture"]["inner_widths"]
    del state["tracker"], state["trained_on"]
    torch.save(state, old / "checkpoint.pt")

    assert main([*train, "--out", str(old), "--steps", "2"]) == 0
    assert main([*train, "--out", str(new), "--steps", "1", "--init", str(old)]) == 0
    assert main(["export", str(old), "--out", str(tmp_path / "old.onnx")]) == 0
    before, after = Checkpoint.load(old), Checkpoint.load(new)
    assert (before.step, before.architecture.refiner_width) == (2, 0)
    assert after.architecture == PRESETS["realtime"]
    name = "pyramid.output.0.weight"
    assert (after.averaged_weights[name] - before.averaged_weights[name]).abs().max() < 0.001


def test_a_tracker_trains_on_a_segmenters_trunk_resumes_exports_and_runs(
    pictures, tmp_path, capsys
):
    run, model, segmenter = tmp_path / "run", tmp_path / "model.onnx", ROOT / "models" / "segnet.pt"
    train = ["train", str(pictures), "--out", str(run), "--batch-size", "1"]
    assert main([*train, "--mode", "egmm"]) == 1
    assert "give --init" in capsys.readouterr().err
    assert main([*train, "--mode", "egmm", "--steps", "2", "--init", str(segmenter)]) == 0
    first = Checkpoint.load(run).weights
    assert main([*train, "--mode", "egmm", "--steps", "3"]) == 0
    second, trunk = Checkpoint.load(run).weights, Checkpoint.load(segmenter).averaged_weights
    assert not torch.equal(first["decoder.each.weight"], second["decoder.each.weight"])
    shared = [name for name in second if name.startswith("image_stages")]
    assert shared
    assert all(torch.equal(second[name], trunk[name]) for name in shared)
    assert main([*train, "--steps", "4"]) == 1
    assert "another mode" in capsys.readouterr().err

    assert main(["export", str(run), "--out", str(model), "--int8", str(pictures)]) == 0
    given = np.zeros((260, 346), np.uint8)
    given[80:180, 120:220] = 5
    pipeline = Pipeline(Settings(mode="egmm", model=str(model), auto_seed=False))
    results = list(pipeline.run(demo_start(), MaskPrompt(given)))
    assert all(np.unique(result.masks).tolist() == [0, 5] for result in results[1:4])


def test_a_trackers_encoders_learn_on_request_but_keep_their_statistics(pictures, tmp_path, capsys):
    train = ["train", str(pictures), "--out", str(tmp_path), "--init", "shipped", "--steps", "1"]
    assert main([*train, "--train-encoders"]) == 1
    assert "are for --mode egmm" in capsys.readouterr().err
    assert main([*train, "--train-encoders", "--mode", "egmm", "--batch-size", "1"]) == 0
    before = Checkpoint.load(ROOT / "models" / "egmm.pt").averaged_weights
    changed = [
        name
        for name, tensor in Checkpoint.load(tmp_path).weights.items()
        if name.startswith("image_stages") and not torch.equal(tensor, before[name])
    ]
    assert changed
    assert not any("running_" in name for name in changed)


def test_crops_give_way_to_whole_pictures_and_share_their_scale(pictures):
    size = Size(352, 256)
    batches = list(islice(Batches([pictures], size, 1, 0, (0,), cropped=3), 5))
    whole, crops = (1, 3, 256, 352), (2, 3, 192, 224)
    assert [batch["image"].shape for batch in batches] == [whole, crops, crops, whole, whole]
    instances, boxes = batches[1]["instances"][0], batches[1]["cell_boxes"][0]
    right = boxes[batches[1]["cell_weights"][0] > 0, 2].max()
    assert right * size.width == pytest.approx(instances.nonzero()[:, 1].max() + 1)


def test_cutouts_and_classes_are_refused_together(pictures, tmp_path, capsys):
    arguments = ["--out", str(tmp_path / "run"), "--cutouts", str(pictures), "--classes", "a"]
    assert main(["train", str(pictures), *arguments]) == 1
    assert "cut-outs have no classes" in capsys.readouterr().err


def test_a_run_can_start_from_the_shipped_weights(pictures, tmp_path):
    shipped, run = ROOT / "models" / "segnet.pt", tmp_path / "run"
    arguments = ["--init", str(shipped), "--steps", "1", "--batch-size", "2", "--classes", "a", "b"]
    assert main(["train", str(pictures), "--out", str(run), *arguments]) == 0
    assert main(["export", str(run), "--out", str(tmp_path / "mine.pt")]) == 0
    before, after = (
        Checkpoint.load(path).averaged_weights["pyramid.output.0.weight"]
        for path in (shipped, tmp_path / "mine.pt")
    )
    assert 0 < (after - before).abs().max() < 0.001


def test_pruning_narrows_a_segmenter_that_still_agrees_with_its_teacher(pictures, tmp_path, capsys):
    run, model = tmp_path / "run", tmp_path / "slim.onnx"
    train = ["train", str(pictures), "--out", str(run), "--slim", "0.004", "--batch-size", "2"]
    assert main(train) == 1
    assert "give --init" in capsys.readouterr().err
    for steps in ("1", "2"):
        assert main([*train, "--init", "shipped", "--steps", steps]) == 0
    teacher, slim = (Checkpoint.load(path) for path in (ROOT / "models" / "segnet.pt", run))
    sizes = [sum(w.numel() for w in saved.averaged_weights.values()) for saved in (slim, teacher)]
    assert slim.step == 2
    assert sizes[0] < 0.97 * sizes[1]
    logged = json.loads((run / "losses.jsonl").read_text().splitlines()[-1])
    assert 0 < logged["features"] < 0.05
    assert main(["export", str(run), "--out", str(model)]) == 0
    assert list(Pipeline(Settings(model=str(model))).run(demo_start()))[-1].objects


def test_the_shipped_int8_models_agree_with_the_shipped_weights(tmp_path):
    full = tmp_path / "float.onnx"
    assert main(["export", str(ROOT / "models" / "segnet.pt"), "--out", str(full)]) == 0
    exact, quantised, slim = (
        list(Pipeline(Settings(model=str(model))).run(demo_start()))[-1]
        for model in (full, "", ROOT / "models" / "segnet_slim.onnx")
    )
    assert exact.objects
    assert overlap(exact.masks, quantised.masks).f > 0.93
    assert overlap(exact.masks, slim.masks).f > 0.9


def test_a_finished_run_refuses_other_data_or_options(pictures, tmp_path, capsys):
    run = tmp_path / "run"
    train = [
        "train",
        str(pictures),
        "--out",
        str(run),
        "--from-scratch",
        "--batch-size=2",
        "--steps=1",
    ]
    assert main(train) == main(train) == 0
    assert "already trained" in capsys.readouterr().out
    assert main([*train, "--learning-rate=0.01"]) == 1
    assert "with other learning_rate" in capsys.readouterr().err
    labels = next((pictures / "instance").iterdir())
    labels.write_bytes(labels.read_bytes() + b" ")
    assert main(train) == 1
    assert "with other data, so nothing was trained" in capsys.readouterr().err
    (run / "trained_on.json").unlink()
    assert main(train) == 1
    assert main([*train, "--steps=2"]) == 0

    (tmp_path / "theirs.onnx").write_text("another model")
    for out in (run / "checkpoint.pt", tmp_path / "theirs.onnx"):
        before = out.read_bytes()
        assert main(["export", str(run), "--out", str(out), "--overwrite"]) == 1
        assert out.read_bytes() == before
    export = ["export", str(run), "--out", str(tmp_path / "weights.pt"), "--overwrite"]
    assert main(export) == main(export) == 0


@pytest.mark.parametrize("state", [torch.zeros(2), [1], {"state_dict": {}}, {"version": 1}])
def test_another_projects_checkpoint_gets_the_fix(tmp_path, capsys, state):
    torch.save(state, tmp_path / "theirs.pt")
    assert main(["export", str(tmp_path / "theirs.pt"), "--out", str(tmp_path / "a.onnx")]) == 1
    assert "--init shipped" in capsys.readouterr().err


@pytest.mark.parametrize("content", [b"", b"words", b"PK\x03\x04 cut short"])
def test_a_bad_checkpoint_is_named(tmp_path, capsys, content):
    (tmp_path / "checkpoint.pt").write_bytes(content)
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "model.onnx")]) == 1
    assert "checkpoint.pt" in capsys.readouterr().err
