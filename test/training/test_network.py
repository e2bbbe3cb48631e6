from dataclasses import replace

import numpy as np
import pytest

from support.optional import require

torch = require("torch")

from evseg_ros.inference.model import Model
from evseg_ros.offline.training.export import Deployed, export
from evseg_ros.offline.training.network.fusion import AtrousPyramid, CrossDomainAttention
from evseg_ros.offline.training.network.presets import PRESETS
from evseg_ros.offline.training.network.refiner import Refiner
from evseg_ros.offline.training.network.segnet import BimodalSegNet
from evseg_ros.sensor.data import Size


def linear(layer, rows):
    """A 1x1 convolution as the paper's linear embedding of (N, C) rows."""
    weight = layer.weight.detach().numpy()[:, :, 0, 0]
    return rows @ weight.T + (0 if layer.bias is None else layer.bias.detach().numpy())


def softmax_down_columns(matrix):
    return np.exp(matrix) / np.exp(matrix).sum(axis=0)


@pytest.mark.parametrize("heads", [1, 3])
def test_cdca_is_the_papers_equations_5_to_18(heads):
    torch.manual_seed(0)
    cdca = CrossDomainAttention(8, 5, width=12, heads=heads).double()
    for parameter in cdca.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    maps = {"rgb": torch.randn(1, 8, 4, 7).double(), "event": torch.randn(1, 5, 4, 7).double()}
    weights, other = {"rgb": cdca.image, "event": cdca.event}, {"rgb": "event", "event": "rgb"}
    n, d_k = 4 * 7, 12 // heads

    f, f_res, q, g = {}, {}, {}, {}
    for m in maps:
        f[m] = maps[m][0].numpy().reshape(-1, n).T
        f_res[m], f_inter = linear(weights[m].residual, f[m]), linear(weights[m].interactive, f[m])
        # (5) to (10), split into heads.
        q[m], k, v = (
            np.hsplit(x, heads) for x in np.hsplit(linear(weights[m].query_key_value, f_inter), 3)
        )
        # (11) and (12), as a mean over the pixels.
        g[m] = [k[h].T @ v[h] / n for h in range(heads)]
    enhanced = []
    for m in maps:
        u = [
            q[m][h] @ softmax_down_columns(g[other[m]][h] / np.sqrt(d_k)) for h in range(heads)
        ]  # (13), (14)
        o = np.hstack([*u, f_res[m]])  # (15), (16)
        enhanced.append(f[m] + linear(weights[m].output, o))  # (17), (18)
    expected = *enhanced, linear(cdca.merge, np.hstack(enhanced))

    for found, rows in zip(cdca(maps["rgb"], maps["event"]), expected, strict=True):
        np.testing.assert_allclose(found[0].detach().numpy().reshape(-1, n).T, rows, atol=1e-10)


def test_apfa_weights_its_stages():
    pyramid = AtrousPyramid((1, 1, 1, 1), (0.1, 0.2, 0.3, 0.4), (1, 2), 4, separable=False).eval()
    combined = []
    pyramid.branches[0].register_forward_pre_hook(lambda _, inputs: combined.append(inputs[0]))
    pyramid([torch.ones(1, 1, side, side) for side in (16, 8, 4, 2)])
    assert combined[0][0, :, 1, 1].tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize(("preset", "classes"), [("realtime", ()), ("paper", ("cup", "box"))])
def test_onnx_matches_pytorch(tmp_path, preset, classes):
    torch.manual_seed(0)
    network = BimodalSegNet(PRESETS[preset], len(classes) + bool(classes))
    with torch.no_grad():
        # Layers that start at zero would hide the attention, and untuned statistics the input.
        for parameter in network.parameters():
            if parameter.ndim == 4 and not parameter.any():
                parameter.normal_(std=0.05)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
                layer.weight.fill_(1)
        image, events = torch.randn(2, 1, 3, *network.architecture.input_size.shape)
        network(image, events)
        deployed = Deployed(network).eval()
        expected = deployed(image, events)

    export(network, classes, tmp_path / "model.onnx")
    model = Model(tmp_path / "model.onnx", "segnet")
    outputs = model.run({"image": image[0].numpy(), "events": events[0].numpy()})
    assert model.info.classes == classes
    assert ("classes" in outputs) == bool(classes)
    for name, tensor in zip(deployed.output_names, expected, strict=True):
        np.testing.assert_allclose(
            outputs[name], tensor[0], rtol=5e-3, atol=5e-3 * float(tensor.std())
        )
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_a_new_refiner_leaves_a_trained_network_as_it_was():
    features = torch.randn(2, 64, 8, 12)
    assert torch.equal(Refiner(64, 128)(features), features)


def test_the_encoders_can_be_resnets():
    architecture = replace(
        PRESETS["paper"],
        image_encoder="resnet18",
        event_encoder="resnet18",
        input_size=Size(64, 64),
    )
    maps = BimodalSegNet(architecture).eval()(*torch.zeros(2, 1, 3, 64, 64))
    assert (maps.cells.shape[2:], maps.pixels.shape[2:]) == ((8, 8), (16, 16))


def test_the_box_loss_is_torchvisions():
    from torchvision.ops import generalized_box_iou_loss

    from evseg_ros.offline.training.losses import _box_loss

    torch.manual_seed(0)
    corners = torch.rand(2, 50, 2)
    boxes = torch.cat([corners, corners + 0.05 + torch.rand(2, 50, 2)], dim=2)
    torch.testing.assert_close(_box_loss(*boxes), generalized_box_iou_loss(*boxes))
