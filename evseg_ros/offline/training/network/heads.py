"""The class-agnostic instance head.

Every cell of a coarse grid proposes the object under it: a score, a box and a kernel. The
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
_TYPICAL_REACH = 0.08


class Proposals(NamedTuple):
    """For N cells and K prototypes. Coordinates run from 0 to 1 across a whole picture."""

    score_logits: Tensor  # (B, N)
    boxes: Tensor  # (B, N, 4): left, top, right, bottom
    kernels: Tensor  # (B, N, K)
    prototypes: Tensor  # (B, K, h, w)
    votes: Tensor  # (B, 2, h, w): where each pixel puts its object's centre


def _centres(maps: Tensor, stride: int, whole: Size) -> Tensor:
    """(2, rows, columns): x and y."""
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
        # A score, four distances to the box's sides, a bias and the kernel.
        self.cells = nn.Conv2d(width, 6 + prototypes, 1)
        # An offset towards the object's centre, and the prototypes.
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
    """Reads the head's raw maps. Needs float32: it subtracts large, nearly equal terms.

    Beside its learnt part, a mask logit loses the squared distance from the box's centre, in
    half box sides, of the point that the pixel votes for. That is what tells touching twins
    apart. Multiplied out it is linear in the vote and its square, so it joins the prototypes.
    """
    centres = _centres(cells, CELL_STRIDE, whole).flatten(1).T
    cells = cells.flatten(2).transpose(1, 2)
    reach = _TYPICAL_REACH * cells[..., 1:5].clamp(-5, 3).exp()
    low, high = centres - reach[..., :2], centres + reach[..., 2:]
    middle = ((low + high) / 2 - 0.5).detach()
    steepness = (2 / (high - low).detach().clamp(min=0.03)) ** 2
    bias = cells[..., 5:6] - (steepness * middle**2).sum(dim=2, keepdim=True)
    kernels = torch.cat([cells[..., 6:], 2 * steepness * middle, -steepness, bias], dim=2)

    positions = _centres(pixels, PROTOTYPE_STRIDE, whole) - 0.5
    votes = positions + _TYPICAL_REACH * pixels[:, :2]
    prototypes = torch.cat([pixels[:, 2:], votes, votes**2, torch.ones_like(votes[:, :1])], dim=1)
    boxes = torch.cat([low, high], dim=2)
    return Proposals(cells[..., 0], boxes, kernels, prototypes, votes + 0.5)
