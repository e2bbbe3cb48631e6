import json

import numpy as np
import pytest

from support.optional import require

torch = require("torch")

from safetensors.torch import load_file

from evseg_ros.cli.main import main
from evseg_ros.inference.model import Model
from evseg_ros.sensor.data import Size
from evseg_ros.simulation.pictures import Picture, write_picture
from evseg_ros.training import quantise
from evseg_ros.training.checkpoints import Checkpoint
from evseg_ros.training.network.vit import VitBranch
from evseg_ros.training.teaching import alignment_gap
from support.streams import ROOT


def test_the_vit_computes_what_the_published_one_does(tmp_path):
    transformers = require("transformers")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=98)
    published = transformers.Dinov2Model(config).eval()
    ours = VitBranch(Size(64, 48), 8, 8).dinov2
    published.save_pretrained(tmp_path)
    ours.load_published(load_file(tmp_path / "model.safetensors"))
    image = torch.randn(1, 3, 42, 56)
    with torch.no_grad():
        found = ours(image, torch.zeros(1, 384, 3, 4))[-1].flatten(2).transpose(1, 2)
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
    assert main([*train, "--out", str(large), "--preset=large", "--from-scratch"]) == 0
    grown, shipped = Checkpoint.load(large), Checkpoint.load(ROOT / "models" / "segnet.pt")
    name = "attention.2.merge.weight"
    assert 0 < (grown.weights[name] - shipped.averaged_weights[name]).abs().max() < 0.001
    assert grown.weights["vit.hints.weight"].any()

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


@pytest.mark.parametrize("flag", ["--replay=8", "--teacher=large.pt"])
def test_a_tracker_takes_no_teacher_and_no_replay_buffer(tmp_path, capsys, flag):
    assert main(["train", str(tmp_path), "--out", str(tmp_path), "--mode=egmm", flag]) == 1
    assert "for --mode segnet" in capsys.readouterr().err


def test_features_align_whatever_their_width_order_and_scale():
    torch.manual_seed(0)
    own, other = torch.randn(2, 4, 8, 16, 16)
    assert alignment_gap(own, 3 * torch.cat([own, own.flip(1)], dim=1) + 1) < 1e-4
    assert alignment_gap(own, other) > 0.9
