"""Defines the class-agnostic instance head.

Every cell of a coarse grid proposes the object under it, with a score, a box and a kernel. The
object's mask logits are the product of its kernel with the prototypes, which all objects share.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from evseg_ros.offline.training.network.blocks import spatial_conv
from evseg_ros.sensor.data import Size

CELL_STRIDE = 8
PROTOTYPE_STRIDE = 4

_PRIOR_SCORE = 0.02
_TYPICAL_DISTANCE = 0.08


class Proposals(NamedTuple):
    """The proposals of N cells, with K prototypes. Coordinates run from 0 to 1 across a picture."""

    score_logits: Tensor  # (B, N)
    boxes: Tensor  # (B, N, 4): left, top, right, bottom
    kernels: Tensor  # (B, N, K)
    prototypes: Tensor  # (B, K, h, w)
    votes: Tensor  # (B, 2, h, w): where each pixel puts its object's centre


def _centres(maps: Tensor, stride: int, whole: Size) -> Tensor:
    """Returns the x and y of each cell's centre, as (2, rows, columns)."""
    x, y = (
        (torch.arange(count, device=maps.device) + 0.5) * (stride / side)
        for count, side in zip((maps.shape[3], maps.shape[2]), whole, strict=True)
    )
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))


class InstanceHead(nn.Module):
    def __init__(
        self,
        cell_channels: int,
        pixel_channels: int,
        width: int,
        prototypes: int,
        *,
        separable: bool,
    ) -> None:
        super().__init__()
        self.tower = nn.Sequential(
            spatial_conv(cell_channels, width, separable=separable),
            spatial_conv(width, width, separable=separable),
        )
        # Each cell gives a score, four distances to the box's sides, a bias and the kernel.
        self.cells = nn.Conv2d(width, 6 + prototypes, 1)
        # Each pixel gives an offset towards its object's centre, and the prototypes.
        self.pixels = nn.Conv2d(pixel_channels, 2 + prototypes, 1)
        assert self.cells.bias is not None
        with torch.no_grad():
            self.cells.weight *= 0.3
            self.pixels.weight[:2] = 0
            self.cells.bias[0] = math.log(_PRIOR_SCORE)
            self.cells.bias[1:6] = torch.tensor([0, 0, 0, 0, 2])

    def forward(self, cell_features: Tensor, pixel_features: Tensor) -> tuple[Tensor, Tensor]:
        return self.cells(self.tower(cell_features)), self.pixels(pixel_features)


def to_proposals(cells: Tensor, pixels: Tensor, whole: Size) -> Proposals:
    """Decodes the head's raw maps. They must be float32, as large, nearly equal terms cancel.

    Each pixel votes for its object's centre. A mask logit is a learnt part, minus the squared
    distance from that vote to the box's centre, in half box sides. The distance is what tells
    identical, touching objects apart. Multiplied out, it is linear in the vote and its square, so
    those join the prototypes.
    """
    centres = _centres(cells, CELL_STRIDE, whole).flatten(1).T
    cells = cells.flatten(2).transpose(1, 2)
    distances = _TYPICAL_DISTANCE * cells[..., 1:5].clamp(-5, 3).exp()
    low, high = centres - distances[..., :2], centres + distances[..., 2:]
    middle = ((low + high) / 2 - 0.5).detach()
    steepness = (2 / (high - low).detach().clamp(min=0.03)) ** 2
    bias = cells[..., 5:6] - (steepness * middle**2).sum(dim=2, keepdim=True)
    kernels = torch.cat([cells[..., 6:], 2 * steepness * middle, -steepness, bias], dim=2)

    positions = _centres(pixels, PROTOTYPE_STRIDE, whole) - 0.5
    votes = positions + _TYPICAL_DISTANCE * pixels[:, :2]
    prototypes = torch.cat([pixels[:, 2:], votes, votes**2, torch.ones_like(votes[:, :1])], dim=1)
    boxes = torch.cat([low, high], dim=2)
    return Proposals(cells[..., 0], boxes, kernels, prototypes, votes + 0.5)
