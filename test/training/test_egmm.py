"""The tracker's network: the paper's equations, and its export."""

import cv2
import numpy as np

from support.optional import require

require("torch")

import torch
from torch.nn import functional

from evseg_ros.inference.inputs import InputEncoder, encode_voxels
from evseg_ros.inference.model import Model
from evseg_ros.offline.training.checkpoints import Checkpoint
from evseg_ros.offline.training.export import export
from evseg_ros.offline.training.network.egmm import MemoryTensors, TrackerOutputs
from evseg_ros.offline.training.network.fine_motion import FineMotion, Planes
from evseg_ros.offline.training.network.mask_decoder import _subpixels
from evseg_ros.offline.training.network.matching import MatchingBlock
from evseg_ros.offline.training.network.motion import cell_positions, correlate, neighbours, warp
from evseg_ros.offline.training.tracker_losses import tracker_losses
from evseg_ros.resources import EGMM_MODEL, shipped_file
from evseg_ros.tracking.memory import TrackerMemory
from evseg_ros.windows.synchronizer import Synchronizer
from support.streams import ROOT
from support.tabletop import Tabletop, Thing, filmed


def tokens(maps):
    return maps[0].flatten(1).T


def test_a_matching_block_computes_equations_2_to_6():
    torch.manual_seed(0)
    # With an endless reach there is no prior on position, as in the paper.
    block = MatchingBlock(12, 6, depth=8, reach=1e9, is_guided=True)
    for parameter in block.query.parameters():
        parameter.data.normal_()
    f_t, f_before, m_evt = (
        torch.randn(1, 12, 4, 5),
        torch.randn(1, 12, 4, 5),
        torch.randn(1, 6, 4, 5),
    )
    m_mask = torch.rand(1, 4, 4, 5).softmax(dim=1)[:, 1:]

    q, k, v = tokens(block.query(f_t)), tokens(block.key(f_before)), tokens(block.value(f_before))
    guide = block.guide
    joined = torch.cat([m_evt, m_mask.sum(1, keepdim=True), (m_mask**2).sum(1, keepdim=True)], 1)
    assert [scale.kernel_size[0] for scale in guide.scales] == [1, 3, 5]
    scales = sum(scale(joined) for scale in guide.scales).relu()
    context = guide.context(functional.adaptive_avg_pool2d(scales, 1)).sigmoid()
    g = tokens(guide.output(scales * context).sigmoid())  # (2)
    k_filtered = k * g  # (3)
    a = torch.softmax(q @ k_filtered.T / 8**0.5, dim=1)  # (4)
    r = a @ (g + v)  # (5)
    decoder_input = torch.cat([r, tokens(f_t)], dim=1)  # (6)
    decoded = (
        tokens(f_t) + (decoder_input @ block.merge.weight[..., 0, 0].T + block.merge.bias).relu()
    )

    torch.testing.assert_close(tokens(block.read(f_t, f_before, m_evt, m_mask)[0]), r)
    features, identities = block(f_t, f_before, m_evt, m_mask)
    torch.testing.assert_close(tokens(features), decoded)
    torch.testing.assert_close(tokens(identities), a @ tokens(m_mask))


def test_the_fast_forms_equal_the_plain_ones():
    torch.manual_seed(0)
    current, previous = torch.randn(2, 2, 3, 8, 10)
    around = functional.unfold(previous, 7, padding=3).reshape(2, 3, 49, 8, 10)
    torch.testing.assert_close(
        correlate(current, previous), (current[:, :, None] * around).sum(1).permute(0, 2, 3, 1)
    )
    assert torch.equal(neighbours(previous[:, :1]), around[:, 0].permute(0, 2, 3, 1))
    assert torch.equal(_subpixels(current).flatten(1, 2), functional.pixel_unshuffle(current, 2))
    one_cell_right = torch.tensor([1.0, 0]).reshape(1, 2, 1, 1).expand(2, 2, 4, 5)
    moved = current[..., [2, 3, 4, 5, 6, 7, 8, 9, 9, 9]]
    torch.testing.assert_close(warp(current, one_cell_right), moved, atol=1e-5, rtol=0)


def test_the_mask_losses_are_least_at_the_true_cover():
    truth, flow = torch.zeros(1, 2, 8, 8), torch.zeros(1, 2, 4, 4)
    truth[0, 0, 2:6, 2:6], truth[0, 0, 6, 2:6] = 1, 0.25

    def losses(masks):
        memory = MemoryTensors(*[flow] * len(MemoryTensors._fields))._replace(masks=masks)
        return tracker_losses(
            TrackerOutputs(memory, torch.zeros(1, 2, 3, 2, 2), flow, flow), truth, flow
        )

    assert losses(truth)["jaccard"] == 0
    for wrong in (truth.round(), truth.ceil(), truth.roll(1, 3), truth.flip(1)):
        assert all(losses(wrong)[name] > losses(truth)[name] for name in ("bce", "jaccard"))


class TorchModel:
    """Stands in for an ONNX model."""

    def __init__(self, network, like):
        self.network, self.info, self.output_names = network, like.info, like.output_names

    @torch.no_grad()
    def run(self, inputs, resident=()):
        given = {name: torch.tensor(array)[None] for name, array in inputs.items()}
        features = self.network.encode(given["image"], given["events"], given["voxels"])
        memory = MemoryTensors(*(given[name] for name in MemoryTensors._fields))
        step = self.network.step(features, memory, given["shapes"], given["renew"])
        return {
            name: tensor[0].contiguous().numpy()
            for name, tensor in zip(self.output_names, step.memory, strict=True)
        }


def circling(index):
    x, y = 50 + 62 * (index % 5), 80 + 100 * (index // 5)
    return Thing(lambda t: (x + 20 * np.cos(t / 8), y + 20 * np.sin(t / 8)), look=index)


def test_onnx_follows_pytorch_for_100_windows_with_10_objects(tmp_path):
    network = Checkpoint.load(ROOT / "models" / "egmm.pt").averaged_network()
    export(network, (), tmp_path / "float.onnx")
    exported, shipped = (
        Model(p, "egmm") for p in (tmp_path / "float.onnx", shipped_file(EGMM_MODEL))
    )
    memories = [
        TrackerMemory(model) for model in (TorchModel(network, exported), exported, shipped)
    ]
    table, encoder = Tabletop([circling(i) for i in range(10)]), InputEncoder(exported.input_size)
    for index, window in enumerate(Synchronizer().cut(filmed(table, 101))):
        inputs = encoder.encode(window) | {"voxels": encode_voxels(window, exported.input_size)}
        for memory in memories:
            memory.advance(inputs)
            memory.shapes.update(memory.masks, memory.flow)
            for number in range(1, 11) if index == 0 else ():
                pixels = (table.truth(0) == number).astype(np.float32)
                memory.draw(
                    number, cv2.resize(pixels, memory.mask_size, interpolation=cv2.INTER_AREA)
                )
                memory.take_as_reference(except_for=[])
        reference, from_float, from_int8 = (memory.masks for memory in memories)
        assert np.abs(from_float - reference).max() < 0.02
        assert np.abs(from_int8 - reference).sum() < 0.1 * reference.sum()
    assert index == 100
    assert ((reference > 0.5).sum(axis=(1, 2)) > 30).all()


def test_the_fine_step_finds_a_subpixel_turn_through_a_still_column_pattern():
    torch.manual_seed(0)
    scene = 8 * functional.interpolate(torch.rand(1, 1, 10, 14), (208, 288), mode="bicubic")
    x, y = cell_positions(torch.empty(1, 1, 26, 36))
    truth = torch.stack([0.08 - 0.004 * (y - 13), 0.004 * (x - 18)])[None]
    planes, stripes = Planes(), 0.5 * torch.randn(288)
    previous, current = (
        planes((picture + stripes).expand(1, 3, -1, -1), torch.zeros(1, 3, 208, 288))
        for picture in (scene, warp(scene, truth))
    )
    nothing = torch.zeros(1, 1, 26, 36)
    flow = FineMotion(width=1)(current, previous, 0 * truth, nothing, nothing)
    assert (flow - truth).abs().mean() < 0.3 * truth.abs().mean()
