"""Implements event-guided memory matching, from section 4.4 of the EGMM paper.

An object's identity is a channel of its own, which holds the share of each cell that it covers. No
weight belongs to any one identity, so any number of objects go through in one pass.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from evseg_ros.offline.training.network.motion import cell_positions

MASK_FEATURES = 2

_GUIDE_WIDTH = 16


def describe_masks(masks: Tensor) -> Tensor:
    """Summarises (B, K, h, w) masks as (B, 2, h, w).

    The channels say how much of a cell is covered, and how purely by a single object.
    """
    return torch.cat([masks.sum(dim=1, keepdim=True), (masks * masks).sum(dim=1, keepdim=True)], 1)


class Guide(nn.Module):
    """The guide of equation 2: three kernel sizes side by side, channel context and a sigmoid."""

    def __init__(self, event_channels: int, width: int) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            nn.Conv2d(event_channels + MASK_FEATURES, _GUIDE_WIDTH, kernel, padding=kernel // 2)
            for kernel in (1, 3, 5)
        )
        self.context = nn.Conv2d(_GUIDE_WIDTH, _GUIDE_WIDTH, 1)
        self.output = nn.Conv2d(_GUIDE_WIDTH, width, 1)
        # The guide starts by letting nearly every key through.
        nn.init.constant_(self.output.get_parameter("bias"), 2.0)

    def forward(self, events: Tensor, masks: Tensor) -> Tensor:
        joined = torch.cat([events, describe_masks(masks).to(events.dtype)], dim=1)
        small, medium, large = (scale(joined) for scale in self.scales)
        features = (small + medium + large).relu()
        context = self.context(features.mean(dim=(2, 3), keepdim=True)).sigmoid()
        guide: Tensor = self.output(features * context).sigmoid()
        return guide


class MatchingBlock(nn.Module):
    """An attention block that reads one remembered window.

    `reach` is how many cells the objects may have moved since that window.
    """

    def __init__(
        self, channels: int, event_channels: int, depth: int, reach: float, *, is_guided: bool
    ) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Conv2d(channels, depth, 1) for _ in range(3))
        # With equal projections, similar features match from the first training step.
        with torch.no_grad():
            self.key.weight *= 2
        self.query.load_state_dict(self.key.state_dict())
        self.guide = Guide(event_channels, depth) if is_guided else None
        self.log_reach = nn.Parameter(torch.tensor(math.log(reach)))
        self.merge = nn.Conv2d(depth + channels, channels, 1)

    def read(
        self, features: Tensor, remembered: Tensor, events: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the result R of equations 2 to 5, and each identity's share of the attention."""
        query, key, value = self.query(features), self.key(remembered), self.value(remembered)
        if self.guide:
            guide = self.guide(events, masks)
            key, value = key * guide, guide + value
        depth = key.shape[1]
        affinity = (query.flatten(2).transpose(1, 2) / depth**0.5) @ key.flatten(2)
        attention = (affinity + self._position_prior(features)).softmax(dim=2).transpose(1, 2)
        result, identities = value.flatten(2) @ attention, masks.flatten(2) @ attention
        return result.reshape(value.shape), identities.reshape(masks.shape)

    def forward(
        self, features: Tensor, remembered: Tensor, events: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        result, identities = self.read(features, remembered, events, masks)
        # This is equation 6's concatenation. The rest of the decoder follows the last block.
        merged = self.merge(torch.cat([result, features], dim=1))
        return features + functional.relu(merged), identities

    def _position_prior(self, features: Tensor) -> Tensor:
        """Returns a bias towards nearer cells, which is all that tells identical objects apart."""
        x, y = cell_positions(features).flatten(1)
        distances: Tensor = (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2
        # The floor keeps far cells' weights clear of denormal numbers, which are slow.
        return (-0.5 * distances * (-2 * self.log_reach).exp()).clamp(min=-20.0)
