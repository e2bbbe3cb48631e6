import json

import numpy as np
import pytest

from support.optional import require

torch = require("torch")

from safetensors.torch import load_file

from evseg_ros.cli.main import main
from evseg_ros.errors import EvsegError
from evseg_ros.files import read_rgb, write_image
from evseg_ros.inference.model import Model
from evseg_ros.offline.evaluation.metrics import overlap
from evseg_ros.offline.simulation.datasets.pictures import (
    Picture,
    find_pictures,
    is_model_labelled,
    read_picture,
    write_picture,
)
from evseg_ros.offline.training import quantise
from evseg_ros.offline.training.checkpoints import Checkpoint, build_network
from evseg_ros.offline.training.distillation import alignment_gap
from evseg_ros.offline.training.frozen_features import WithTokens
from evseg_ros.offline.training.network.presets import PRESETS
from evseg_ros.offline.training.network.vit import Dinov2
from evseg_ros.offline.training.pseudo_labels import write_pseudo_labels
from evseg_ros.offline.training.recipes import Recipe
from evseg_ros.sensor.data import Size
from support.streams import ROOT
from support.tabletop import Tabletop, moving


def test_the_vit_computes_what_the_published_one_does(tmp_path):
    transformers = require("transformers")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=384, num_hidden_layers=9, num_attention_heads=6, image_size=98
    )
    published = transformers.Dinov2Model(config).eval()
    ours = Dinov2(Size(64, 48))
    published.save_pretrained(tmp_path)
    ours.load_published(load_file(tmp_path / "model.safetensors"))
    image = torch.randn(1, 3, 42, 56)
    with torch.no_grad():
        found = ours.tapped(image, None)[:, -384:].flatten(2).transpose(1, 2)
        expected = published(image).last_hidden_state[:, 1:]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_the_large_preset_grows_from_the_shipped_weights_teaches_and_exports(
    tmp_path, monkeypatch, capsys
):
    instances = np.zeros((120, 160), np.uint8)
    instances[30:70, 20:60] = 1
    pictures, large, small = tmp_path / "set", tmp_path / "large", tmp_path / "small"
    write_picture(pictures, "a", Picture(np.dstack([60 + 70 * instances] * 3), instances))
    train = ["train", str(pictures), "--init=shipped", "--batch-size=2", "--replay=2", "--steps=1"]
    start = "--init", str(ROOT / "models" / "segnet.pt")
    assert main([*train, "--out", str(large), "--preset=large", "--from-scratch", *start]) == 0
    grown, shipped = Checkpoint.load(large), Checkpoint.load(ROOT / "models" / "segnet.pt")
    name = "attention.2.merge.weight"
    assert 0 < (grown.weights[name] - shipped.averaged_weights[name]).abs().max() < 0.001
    assert grown.weights["vit.outputs.8.weight"].any()

    assert main([*train, "--out", str(small), "--teacher", str(large)]) == 0
    losses = json.loads((small / "losses.jsonl").read_text())
    assert min(losses["taught_masks"], losses["taught_features"], losses["dice"]) > 0
    assert Checkpoint.load(small).weights.keys() == shipped.averaged_weights.keys()
    tracker = ROOT / "models" / "egmm.pt"
    assert main([*train, "--out", str(tmp_path / "other"), "--teacher", str(tracker)]) == 1
    assert "a teacher is a large or realtime segmenter" in capsys.readouterr().err

    monkeypatch.setattr(quantise, "_CALIBRATION_SAMPLES", 2)
    file = tmp_path / "large.onnx"
    assert main(["export", str(large), "--out", str(file), "--int8", str(pictures)]) == 0
    assert file.stat().st_size < 35e6
    ours, usual = (Model(path, "segnet") for path in (file, ROOT / "models" / "segnet.onnx"))
    assert (ours.info, ours.output_names) == (usual.info, usual.output_names)


def test_the_large_preset_starts_as_the_small_one_and_takes_tokens_made_in_advance():
    shipped = Checkpoint.load(ROOT / "models" / "segnet.pt")
    large = build_network(PRESETS["large"], (), None).eval()
    large.load_state_dict(shipped.averaged_weights, strict=False)
    large.vit.freeze()
    image, events = torch.randn(2, 2, 3, 64, 96)
    with torch.no_grad():
        torch.testing.assert_close(large(image, events), shipped.averaged_network()(image, events))
        torch.nn.init.normal_(large.vit.outputs["8"].weight)
        [batch] = WithTokens([{"image": image}], large.vit.dinov2)
        given, computed = (large(image, events, tokens).cells for tokens in (batch["tokens"], None))
    torch.testing.assert_close(given, computed, atol=1e-3, rtol=1e-3)


def test_a_teacher_labels_only_the_photos_that_it_is_sure_of(tmp_path):
    teacher = Checkpoint.load(ROOT / "models" / "segnet.pt").averaged_network()
    table, photos = Tabletop([moving(90, 90), moving(240, 170, look=1)]), tmp_path / "photos"
    photos.mkdir()
    with pytest.raises(EvsegError, match="holds no"):
        write_pseudo_labels(teacher, [photos], tmp_path / "set")
    write_image(photos / "a.png", (255 * table.light(0) ** 0.45).astype(np.uint8))
    write_pseudo_labels(teacher, [photos], tmp_path / "set")
    [path] = find_pictures(tmp_path / "set")
    assert overlap(table.truth(0), read_picture(path).instances).f > 0.85
    assert is_model_labelled(tmp_path / "set")

    teacher.instance_head.cells.bias.data[0] -= 1.6
    with pytest.raises(EvsegError, match="sure of none"):
        write_pseudo_labels(teacher, [photos], tmp_path / "doubted")
    assert not (tmp_path / "doubted").exists()


def test_a_teacher_that_labels_photos_and_teaches_is_loaded_once(tmp_path, monkeypatch):
    table, photos = Tabletop([moving(90, 90), moving(240, 170, look=1)]), tmp_path / "photos"
    photos.mkdir()
    write_image(photos / "a.png", (255 * table.light(0) ** 0.45).astype(np.uint8))
    write_picture(tmp_path / "set", "a", Picture(read_rgb(photos / "a.png"), table.truth(0)))
    loads, load = [], Recipe.load_teacher
    monkeypatch.setattr(Recipe, "load_teacher", lambda self: loads.append(self) or load(self))
    train = ["train", tmp_path / "set", "--out", tmp_path / "run", "--init=shipped", "--steps=1"]
    teaching = ["--teacher", ROOT / "models" / "segnet.pt", "--unlabelled", photos]
    assert main([*map(str, train + teaching), "--batch-size=2"]) == 0
    assert is_model_labelled(tmp_path / "run" / "model_labelled")
    assert len(loads) == 1


@pytest.mark.parametrize("flag", ["--replay=8", "--teacher=large.pt"])
def test_a_tracker_takes_no_teacher_and_no_replay_buffer(tmp_path, capsys, flag):
    assert main(["train", str(tmp_path), "--out", str(tmp_path), "--mode=egmm", flag]) == 1
    assert "for --mode segnet" in capsys.readouterr().err


def test_features_align_whatever_their_width_order_and_scale():
    torch.manual_seed(0)
    own, other = torch.randn(2, 4, 8, 16, 16)
    assert alignment_gap(own, 3 * torch.cat([own, own.flip(1)], dim=1) + 1) < 1e-4
    assert alignment_gap(own, other) > 0.9
