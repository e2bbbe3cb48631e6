"""Runs the tracker through batches of clips, as the pipeline would run it through windows."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from evseg_ros.arrays import Array
from evseg_ros.offline.training.network.egmm import EgmmNet, Features, MemoryTensors
from evseg_ros.offline.training.network.motion import warp
from evseg_ros.offline.training.tracker_losses import tracker_losses
from evseg_ros.sensor.data import Size
from evseg_ros.tracking.memory import flow_in_mask_cells
from evseg_ros.tracking.shape_priors import WHOLE_SHARE, ShapePriors

_NEW_RECENT_CHANCE = 0.6
_NEW_REFERENCE_CHANCE = 0.05
# A sequence is too short to drift as far as a long run can, so its masks are perturbed now and
# then.
_PUSH_CHANCE = 0.1
_PUSH_CELLS = 0.3


class Unrolled(nn.Module):
    """The tracker's objective. It takes a batch from `ClipBatches`, and returns the mean losses."""

    def __init__(self, network: EgmmNet) -> None:
        super().__init__()
        self.network = network
        self._memories: dict[tuple[int, ...], MemoryTensors] = {}
        self._shapes: dict[tuple[int, ...], list[ShapePriors]] = {}

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        masks, is_first = batch["masks"], batch["is_first"]
        clips, _, objects = masks.shape[:3]
        encoded = self.network.encode(
            *(
                torch.cat(batch[name].unbind(1)).contiguous(memory_format=torch.channels_last)
                for name in ("image", "events", "voxels")
            )
        )
        by_window = [
            Features(*fields)
            for fields in zip(*(torch.split(f, clips) for f in encoded), strict=True)
        ]
        blank = self.network.blank_memory(by_window[0], objects)
        stream = (int(batch["stream"]), *masks.shape)
        memory = _choose(is_first, blank, self._memories.get(stream, blank))
        if stream not in self._shapes:
            self._shapes[stream] = [_shapes_of(clip_masks) for clip_masks in blank.masks]
        shapes = self._shapes[stream]
        memory = _push(memory, shapes)

        chances = masks.new_tensor([_NEW_RECENT_CHANCE, _NEW_REFERENCE_CHANCE])
        renewals = [torch.rand(clips, 2, device=masks.device) < chances, is_first[:, None]]
        history = []
        for index, features in enumerate(by_window):
            renew = masks.new_zeros(clips, 2, 1, 1)
            if index < len(renewals):
                renew += renewals[index][..., None, None]
            expected = masks.new_tensor(np.stack([priors.expected for priors in shapes]))
            step = self.network.step(features, memory, expected, renew)
            with torch.autocast(masks.device.type, enabled=False):
                losses = tracker_losses(step, masks[:, index], batch["flow"][:, index])
            memory = step.memory
            for priors, found, flow in zip(
                shapes, _numpy(memory.masks), _numpy(memory.flow), strict=True
            ):
                priors.update(found, flow_in_mask_cells(flow))
            if index == 0:
                # A sequence's first masks are given, so they have no loss.
                given = memory._replace(masks=masks[:, 0], flow=blank.flow)
                memory = _choose(is_first, given, memory)
                for clip in is_first.nonzero()[:, 0].tolist():
                    shapes[clip] = _shapes_of(masks[clip, 0])
                losses = {name: loss * ~is_first for name, loss in losses.items()}
            history.append(losses)
        self._memories[stream] = MemoryTensors(*(tensor.detach() for tensor in memory))
        return {name: torch.stack([h[name] for h in history]).mean() for name in history[0]}


def _choose(condition: Tensor, chosen: MemoryTensors, other: MemoryTensors) -> MemoryTensors:
    return MemoryTensors(
        *(
            a if a is b else torch.where(condition[:, None, None, None], a, b)
            for a, b in zip(chosen, other, strict=True)
        )
    )


def _numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().contiguous().numpy()


def _shapes_of(masks: Tensor) -> ShapePriors:
    shapes = ShapePriors(Size(masks.shape[2], masks.shape[1]))
    for index, mask in enumerate(_numpy(masks)):
        shapes.append()
        shapes.draw(index, mask)
    return shapes


def _push(memory: MemoryTensors, shapes: list[ShapePriors]) -> MemoryTensors:
    """Warps the masks of some clips at random, and makes the warped masks their shape priors."""
    is_pushed = torch.rand(len(shapes), device=memory.flow.device) < _PUSH_CHANCE
    push = memory.flow.new_empty(len(shapes), 2, 5, 6).normal_(0, _PUSH_CELLS)
    flow = functional.interpolate(push, memory.flow.shape[2:], mode="bilinear")
    pushed = memory._replace(masks=warp(memory.masks, flow))
    for clip in is_pushed.nonzero()[:, 0].tolist():
        for index in np.flatnonzero(shapes[clip].visible > WHOLE_SHARE):
            shapes[clip].draw(int(index), _numpy(pushed.masks[clip, index]))
    return _choose(is_pushed, pushed, memory)
