"""Prunes a segmenter to make it faster.

It drops the channels that the others predict, and then trains the pruned network to match the
original.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from evseg_ros.offline.training.network.channel_groups import ChannelGroup, channel_groups, narrow
from evseg_ros.offline.training.network.heads import Proposals, to_proposals
from evseg_ros.offline.training.network.segnet import BimodalSegNet, Maps, channels_last_inputs

# The integer kernels work on this many channels at a time.
_CHANNEL_STEP = 16
_SAMPLED_CELLS = 32
_LOGIT_LIMIT = 16.0


@torch.no_grad()
def prune(network: BimodalSegNet, batches: Iterable[dict[str, Tensor]], tolerance: float) -> None:
    """Prunes in place. Each layer loses up to `tolerance` of its output's variance."""
    groups = dict(channel_groups(network))
    moments: dict[str, Tensor] = {}

    def measure(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        values = functional.pad(inputs[0].transpose(0, 1).flatten(1), (0, 0, 0, 1), value=1)
        moments[name] = moments.get(name, 0) + (values @ values.T).double()

    hooks = [p.reader.register_forward_pre_hook(partial(measure, n)) for n, p in groups.items()]
    for batch in batches:
        network.eval()(batch["image"], batch["events"])
    for hook in hooks:
        hook.remove()
    # This goes backwards, because one group's reader can be the next group's writer.
    for name, group in reversed(groups.items()):
        _prune_group(group, moments[name] / moments[name][-1, -1], tolerance)
    widths = tuple((name, group.writer.out_channels) for name, group in groups.items())
    network.architecture = replace(network.architecture, inner_widths=widths)


def _prune_group(group: ChannelGroup, moments: Tensor, tolerance: float) -> None:
    """Drops the channel that costs least, again and again, and refits the others' weights."""
    kernel, means = group.reader.weight.movedim(1, -1), moments[-1, :-1]
    covariance = moments[:-1, :-1] - means.outer(means)
    weights = original = kernel.flatten(0, 2).double()
    allowance = tolerance * (weights @ covariance * weights).sum()
    inverse = (
        covariance + (1e-5 * covariance.diag().mean() + 1e-12) * torch.eye(len(means))
    ).inverse()
    is_kept = torch.ones(len(means), dtype=torch.bool)
    best = is_kept.clone(), weights
    for left in range(len(means) - 1, _CHANNEL_STEP - 1, -1):
        costs = (weights.square().sum(dim=0) / inverse.diag()).where(is_kept, torch.inf)
        cheapest = costs.argmin()
        if (allowance := allowance - costs[cheapest]) < 0:
            break
        shares = inverse[cheapest] / inverse[cheapest, cheapest]
        weights = weights - weights[:, cheapest].outer(shares)
        inverse = inverse - inverse[cheapest].outer(shares)
        is_kept[cheapest] = False
        if left % _CHANNEL_STEP == 0:
            best = is_kept.clone(), weights
    is_kept, weights = best
    lost = ((original - weights) @ means).reshape(len(kernel), -1).sum(dim=1)
    group.after.get_buffer("running_mean").sub_(lost.float())
    kernel.copy_(weights.reshape(kernel.shape))
    narrow(group, is_kept.nonzero()[:, 0])


class PruningObjective(nn.Module):
    """The distance of a pruned network from the original. It does not read a batch's labels."""

    def __init__(self, network: BimodalSegNet, teacher: BimodalSegNet) -> None:
        super().__init__()
        self.network, self.teacher = network, teacher.requires_grad_(False)

    def train(self, mode: bool = True) -> "PruningObjective":
        """Stays in evaluation mode, as a batch's own statistics would add noise to the match."""
        return super().train(False)

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        inputs = channels_last_inputs(batch)
        own, taught = (network.fuse(*inputs) for network in (self.network, self.teacher))
        maps = [
            network.heads(network.decode(fused, {}))
            for network, fused in ((self.network, own), (self.teacher, taught))
        ]
        pairs = zip((*own, *maps[0]), (*taught, *maps[1]), strict=True)
        with torch.autocast(inputs[0].device.type, enabled=False):
            gaps = [_gap(a.float(), b.float()) for a, b in pairs if a is not None and b is not None]
            return {"features": torch.stack(gaps).mean(), **self._proposal_losses(*maps)}

    def _proposal_losses(self, *maps: Maps) -> dict[str, Tensor]:
        size = self.network.input_size
        own, taught = (
            to_proposals(output.cells.float(), output.pixels.float(), size) for output in maps
        )
        chances = taught.score_logits.sigmoid()
        cells = torch.multinomial(chances**2 + 1e-9, _SAMPLED_CELLS, replacement=True)
        by_cell = mask_divergence(own, taught, cells)
        # A picture with nothing in it has no masks to learn.
        best_scores = chances.amax(dim=1, keepdim=True)
        scores = _divergence(own.score_logits, taught.score_logits)
        return {
            "masks": (by_cell * best_scores).mean(),
            "score": 2 * (scores.sum(dim=1) / (chances.sum(dim=1) + 10)).mean(),
        }


def mask_divergence(own: Proposals, taught: Proposals, cells: Tensor) -> Tensor:
    """Returns (B, S) divergences of these cells' masks from the teacher's, per unit of area."""
    masks, wanted = (
        (
            proposals.kernels.take_along_dim(cells[..., None], dim=1)
            @ proposals.prototypes.flatten(2)
        ).clamp(-_LOGIT_LIMIT, _LOGIT_LIMIT)
        for proposals in (own, taught)
    )
    return _divergence(masks, wanted).sum(dim=2) / (wanted.sigmoid().sum(dim=2) + 15)


def _gap(own: Tensor, taught: Tensor) -> Tensor:
    return functional.mse_loss(own, taught) / (taught.var(dim=(0, 2, 3)).mean() + 1e-6)


def _divergence(logits: Tensor, taught: Tensor) -> Tensor:
    own, least = (
        functional.binary_cross_entropy_with_logits(values, taught.sigmoid(), reduction="none")
        for values in (logits, taught)
    )
    return own - least
