"""Defines the EGMM tracker: encoders, ACMF, three matching blocks and the mask decoder.

The network holds no state. Each step takes a `MemoryTensors` and returns the next, of the same
size. The tensors called `looks` are appearance embeddings.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from evseg_ros.inference.inputs import VOXEL_BINS
from evseg_ros.offline.training.network.acmf import AdaptiveFusion
from evseg_ros.offline.training.network.blocks import conv
from evseg_ros.offline.training.network.clues import (
    likeness,
    means_of,
    motion_gaps,
    regions,
    sum_over,
)
from evseg_ros.offline.training.network.fine_motion import FineMotion, Planes
from evseg_ros.offline.training.network.mask_decoder import MASK_STRIDE, MaskDecoder
from evseg_ros.offline.training.network.matching import MASK_FEATURES, MatchingBlock, describe_masks
from evseg_ros.offline.training.network.motion import FLOW_STRIDE, FlowEstimator, warp
from evseg_ros.offline.training.network.presets import Architecture, TrackerDesign
from evseg_ros.offline.training.network.trunk import Trunk
from evseg_ros.sensor.data import Size

MATCHING_STRIDE = 16

_THIN = 16
_GUIDING_EVENTS = 6
_FINE_LOOKS = 8
# Objects may move this many cells from the previous window, the recent one and the reference.
_REACHES = (1.5, 3.0, 12.0)
_SIGNATURE_DECAY = 0.93


class Features(NamedTuple):
    """The features of one window, before any memory is read."""

    fine: Tensor  # This and the next two are at stride 4.
    fine_looks: Tensor
    planes: Tensor
    middle: Tensor  # This and the next three are at stride 8.
    events: Tensor
    texture: Tensor  # These unit vectors tell neighbouring cells apart.
    # These unit vectors tell objects apart. `fine_looks` follows them, at this stride.
    looks: Tensor
    entry: Tensor  # This has the fused features and then the event features, at stride 16.


class MemoryTensors(NamedTuple):
    """The tracker's memory of K objects.

    It holds three windows: the previous one, a recent one and a reference.
    """

    masks: Tensor  # This is (B, K, H/4, W/4), the share of each cell that each object covers.
    # This is (B, K, 2, 25), running sums of `looks` on and around each object, and their weight.
    signatures: Tensor
    recent_masks: Tensor  # This and the next are (B, K, H/16, W/16).
    reference_masks: Tensor
    previous: Tensor  # This and the next two are the `Features.entry` of the three windows.
    recent: Tensor
    reference: Tensor
    texture: Tensor
    looks: Tensor
    planes: Tensor
    flow: Tensor


class TrackerOutputs(NamedTuple):
    """The result of a step: the next memory, and the inner results that the losses need."""

    memory: MemoryTensors
    identities: Tensor  # This is (B, K, 3, H/16, W/16), the masks that each block read.
    matched_flow: Tensor
    coarse_flow: Tensor


class EgmmNet(Trunk):
    """The tracker's network. Its trunk starts as a trained segmenter's, and is frozen."""

    output_layers = (
        "planes",
        "motion.output",
        "fine_motion.output",
        "decoder.each_output",
        "decoder.fine_output",
    )
    float_layers = ("_fusion.", "from_fine.", "fine_looks.", "planes.")
    # These layers are heavy enough to repay the conversions to and from int8.
    int8_layers = (
        *("coarse.2.", "middle.2.", "motion.down.", "motion.spread.", "motion.mix."),
        *("decoder.shared.", "decoder.each.", "decoder.each_wide.", "decoder.fine."),
    )

    def __init__(self, architecture: Architecture, design: TrackerDesign) -> None:
        super().__init__(architecture, stages=3, pretrained=False)
        if self.strides != (MASK_STRIDE, FLOW_STRIDE, MATCHING_STRIDE):
            raise ValueError(f"a tracker cannot be built on {architecture.image_encoder}")
        self.requires_grad_(False)
        self.design, self.input_size = design, Size(*design.input_size)
        width, wide, adapts = design.width, design.matching_width, "acmf" not in design.without
        fine_width, middle_width, coarse_width = self.widths
        self.voxel_stages = nn.ModuleList(
            conv(inputs, _THIN, stride=2) for inputs in (VOXEL_BINS, _THIN, _THIN)
        )
        self.fine = conv(fine_width + _THIN, _THIN, 1)
        self.middle_fusion = AdaptiveFusion(middle_width, _THIN, width, is_adaptive=adapts)
        self.coarse_fusion = AdaptiveFusion(coarse_width, _THIN, wide, is_adaptive=adapts)
        self.coarse = nn.Sequential(nn.BatchNorm2d(wide), nn.ReLU(), conv(wide, wide)[:2])
        self.from_fine = nn.Conv2d(fine_width, width, 2, stride=2, bias=False)
        self.from_coarse = nn.Conv2d(wide, width, 1, bias=False)
        self.middle = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), conv(width, width))
        self.texture = conv(width, _THIN, 1)[:2]
        self.looks = conv(width, _THIN, 1)[:2]
        self.fine_looks = conv(fine_width, _FINE_LOOKS, 1)[:2]
        self.guiding_events = nn.Conv2d(_THIN, _GUIDING_EVENTS, 1)
        self.blocks = nn.ModuleList(
            MatchingBlock(
                wide,
                _GUIDING_EVENTS,
                design.key_width,
                reach,
                is_guided="guide" not in design.without,
            )
            for reach in _REACHES
        )
        self.matched = nn.Conv2d(wide, _THIN, 1)
        self.motion = FlowEstimator(_THIN + MASK_FEATURES, wide, width)
        self.planes, self.fine_motion = Planes(), FineMotion(width)
        self.decoder = MaskDecoder(2 * width + _THIN + 2, _THIN, len(_REACHES) + 4, width)

    def unfreeze_trunk(self) -> None:
        """Lets the trunk's weights learn. Its batch statistics stay those of the segmenter."""
        self.requires_grad_(True)

    def train(self, mode: bool = True) -> "EgmmNet":
        super().train(mode)
        for part in (self.image_stages, self.event_stages, self.attention):
            part.eval()
        return self

    def encode(self, image: Tensor, events: Tensor, voxels: Tensor) -> Features:
        if "events" in self.design.without:
            events, voxels = 0 * events, 0 * voxels
        fine, middle, coarse = self.fuse(image, events)
        fine_events = self.voxel_stages[0](voxels)
        middle_events = self.voxel_stages[1](fine_events)
        coarse_events = self.voxel_stages[2](middle_events)
        coarse = self.coarse(self.coarse_fusion(coarse, coarse_events))
        middle = self.middle(
            self.middle_fusion(middle, middle_events)
            + self.from_fine(fine)
            + functional.interpolate(self.from_coarse(coarse), scale_factor=2)
        )
        fine_looks = _unit(self.fine_looks(fine))
        return Features(
            self.fine(torch.cat([fine, fine_events], dim=1)),
            fine_looks,
            self.planes(image, events),
            middle,
            middle_events,
            _unit(self.texture(middle)),
            torch.cat([_unit(self.looks(middle)), functional.avg_pool2d(fine_looks, 2)], dim=1),
            torch.cat([coarse, self.guiding_events(coarse_events)], dim=1),
        )

    def step(
        self, features: Features, memory: MemoryTensors, shapes: Tensor, renew: Tensor
    ) -> TrackerOutputs:
        """Tracks the objects through one window.

        `shapes` has the masks' dimensions, and says where `ShapePriors` expects each object.
        `renew` is (B, 2, H/16, W/16). Where its two channels are 1, the previous window first
        replaces the recent one and the reference, respectively.
        """
        masks = functional.avg_pool2d(memory.masks, 2)
        coarse_masks = functional.avg_pool2d(masks, 2)
        weights, described = regions(masks), describe_masks(masks)
        to_recent, to_reference = renew.chunk(2, dim=1)
        memory = memory._replace(
            recent=_blend(memory.recent, memory.previous, to_recent),
            recent_masks=_blend(memory.recent_masks, coarse_masks, to_recent),
            reference=_blend(memory.reference, memory.previous, to_reference),
            reference_masks=_blend(memory.reference_masks, coarse_masks, to_reference),
            signatures=_SIGNATURE_DECAY * memory.signatures + sum_over(weights, memory.looks),
        )
        context, identities = self._match(features, memory, coarse_masks)
        clues = torch.cat([features.events, described.to(features.events.dtype)], 1)
        expected = functional.avg_pool2d(shapes, 2)
        coarse_flow, matched_flow, motion, on_objects = self.motion(
            features.texture,
            memory.texture,
            memory.flow,
            clues,
            context,
            described[:, :1],
            expected,
        )
        flow = self.fine_motion(features.planes, memory.planes, coarse_flow, motion, expected)
        matched = functional.interpolate(self.matched(context), scale_factor=2)
        read = functional.interpolate(identities.flatten(1, 2), scale_factor=2, mode="bilinear")
        means, fine_means = torch.split(means_of(memory.signatures), [_THIN, _FINE_LOOKS], dim=3)
        evidence = [
            torch.unflatten(read, 1, (-1, len(_REACHES))),
            likeness(features.looks[:, :_THIN], means),
            motion_gaps(flow, weights).to(read.dtype),
        ]
        logits = self.decoder(
            torch.cat([features.middle, motion, matched, on_objects.to(motion.dtype)], dim=1),
            features.fine,
            warp(memory.masks, flow),
            shapes,
            torch.cat(evidence, dim=2),
            likeness(features.fine_looks, fine_means[:, :, :1] - fine_means[:, :, 1:])[:, :, 0],
        )
        memory = memory._replace(
            masks=_softmax(logits)[:, 1:],
            previous=features.entry,
            texture=features.texture,
            looks=features.looks,
            planes=features.planes,
            flow=flow,
        )
        return TrackerOutputs(memory, identities, matched_flow, coarse_flow)

    def blank_memory(self, features: Features, slots: int) -> MemoryTensors:
        """Returns an empty memory for `slots` objects, in the sizes that suit these features."""

        def zeros(like: Tensor, channels: int) -> Tensor:
            return like.new_zeros(len(like), channels, *like.shape[2:], dtype=torch.float32)

        entry, coarse_masks = torch.zeros_like(features.entry), zeros(features.entry, slots)
        return MemoryTensors(
            masks=zeros(features.fine, slots),
            signatures=coarse_masks.new_zeros(len(entry), slots, 2, features.looks.shape[1] + 1),
            recent_masks=coarse_masks,
            reference_masks=coarse_masks.clone(),
            previous=entry,
            recent=entry.clone(),
            reference=entry.clone(),
            texture=torch.zeros_like(features.texture),
            looks=torch.zeros_like(features.looks),
            planes=torch.zeros_like(features.planes),
            flow=zeros(features.middle, 2),
        )

    def _match(
        self, features: Features, memory: MemoryTensors, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        parts = [self.design.matching_width, _GUIDING_EVENTS]
        context, identities = torch.split(features.entry, parts, dim=1)[0], []
        remembered = (
            (memory.previous, masks),
            (memory.recent, memory.recent_masks),
            (memory.reference, memory.reference_masks),
        )
        for block, (entry, entry_masks) in zip(self.blocks, remembered, strict=True):
            context, read = block(context, *torch.split(entry, parts, dim=1), entry_masks)
            identities.append(read)
        return context, torch.stack(identities, dim=2)


def _blend(old: Tensor, new: Tensor, share: Tensor) -> Tensor:
    share = share.to(old.dtype)
    return old * (1 - share) + new * share


def _softmax(logits: Tensor) -> Tensor:
    """Returns the softmax over channels. ONNX Runtime's own takes four times as long."""
    odds = (logits - logits.detach().amax(dim=1, keepdim=True)).clamp(min=-30.0).exp()
    return odds / odds.sum(dim=1, keepdim=True)


def _unit(vectors: Tensor) -> Tensor:
    return vectors * ((vectors * vectors).sum(dim=1, keepdim=True) + 1e-3).rsqrt()
