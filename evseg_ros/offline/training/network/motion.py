"""Measures how the picture moved since the last window, more finely than memory matching can.

A flow is (B, 2, h, w). It gives the step in x and y, in cells of 8 pixels, to where each cell was.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

FLOW_STRIDE = 8

_RADIUS = 3
_SIDE = 2 * _RADIUS + 1


def cell_positions(maps: Tensor) -> Tensor:
    """Returns each cell's column and row, as (2, h, w)."""
    x, y = (torch.arange(maps.shape[axis], device=maps.device).float() for axis in (3, 2))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))


def correlate(current: Tensor, previous: Tensor) -> Tensor:
    """Returns (B, h, w, 49): each cell's product with the 7x7 cells around it, row by row."""
    # Multiplying whole rows does needless work, but as one fast matrix product.
    return _near_columns(current.permute(0, 2, 3, 1) @ _bands(previous).transpose(2, 3))


def neighbours(plane: Tensor) -> Tensor:
    """Returns each cell's neighbours in a (B, 1, h, w) plane, in the layout of `correlate`."""
    return _near_columns(_bands(plane).transpose(2, 3).expand(-1, -1, plane.shape[3], -1))


def _bands(maps: Tensor) -> Tensor:
    """Returns the seven rows around each row, padded and end to end, as (B, h, 7 * (w + 6), C)."""
    padded = functional.pad(maps.permute(0, 2, 3, 1), (0, 0, *[_RADIUS] * 4))
    return torch.cat([padded[:, row : row + maps.shape[2]] for row in range(_SIDE)], dim=2)


def _near_columns(by_band: Tensor) -> Tensor:
    batch, rows, columns, _ = by_band.shape
    steps, column = (torch.arange(count, device=by_band.device) for count in (_SIDE, columns))
    wanted = column[:, None] + (steps[:, None] * (columns + 2 * _RADIUS) + steps).flatten()
    return by_band.gather(3, wanted.expand(batch, rows, -1, -1))


def warp(maps: Tensor, flow: Tensor) -> Tensor:
    """Carries the last window's maps, at any stride, into this one."""
    cells = flow.new_tensor([flow.shape[3], flow.shape[2]])[:, None, None]
    pixels = flow.new_tensor([maps.shape[3], maps.shape[2]])[:, None, None]
    steps = functional.interpolate(flow * (2 / cells), maps.shape[2:], mode="bilinear")
    grid = steps + ((2 * cell_positions(maps) + 1) / pixels - 1)
    # Clamping equals padding with the border, which takes ONNX Runtime six times as long.
    grid = torch.minimum(torch.maximum(grid, 1 / pixels - 1), 1 - 1 / pixels)
    return functional.grid_sample(maps, grid.permute(0, 2, 3, 1), align_corners=False)


class FlowEstimate(NamedTuple):
    flow: Tensor
    matched_flow: Tensor  # This flow comes from the best matches alone.
    features: Tensor
    # This is (B, 2, h, w): how much of each cell's best matches was on an object, and how good they
    # are. Unlike a flow, it can tell that background has just come out from behind an object.
    on_objects: Tensor


class FlowEstimator(nn.Module):
    """A network that estimates the flow from local correlations.

    Its `clue_channels` are at the flow's stride, and its `context_channels` at twice that stride.
    """

    def __init__(self, clue_channels: int, context_channels: int, width: int) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(2.3))
        self.log_joint_sharpness = nn.Parameter(torch.tensor(2.8))
        self.matches = nn.Conv2d(_SIDE**2, width, 1)
        self.clues = nn.Conv2d(clue_channels + 6, width, 1, bias=False)
        self.down = nn.Conv2d(width, width, 3, stride=2, padding=1)
        self.context = nn.Conv2d(context_channels, width, 1, bias=False)
        self.spread = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=rate, dilation=rate) for rate in (1, 3)
        )
        self.joint = nn.Linear(width, width, bias=False)
        self.mix = nn.Conv2d(width, width, 3, padding=1)
        # The outputs are a step, and the weights of three flows: that of the cell's match, the last
        # window's, and that of the cell's object.
        self.output = nn.Conv2d(width, 5, 1)
        with torch.no_grad():
            self.output.weight *= 0.1

    def forward(
        self,
        current: Tensor,
        previous: Tensor,
        last_flow: Tensor,
        clues: Tensor,
        context: Tensor,
        last_objects: Tensor,
        objects: Tensor,
    ) -> FlowEstimate:
        """Estimates the flow from the previous window's texture to the current one's.

        `last_objects` (B, 1, h, w) is how much of each cell any object covered, and `objects` (B,
        K, h, w) is where each object should be now. In the dark no cell can be matched alone, so
        each object's cells also vote together.
        """
        matches = correlate(current, previous)
        owners = objects.flatten(2)
        owners = owners / owners.sum(dim=1, keepdim=True).clamp(min=1.0)
        owners = torch.cat([owners, 1 - owners.sum(dim=1, keepdim=True)], dim=1)
        voters = owners * owners
        voters = voters / (voters.sum(dim=2, keepdim=True) + 0.01)
        with torch.autocast(matches.device.type, enabled=False):
            exact = matches.float()
            chances = (exact * self.log_sharpness.exp()).softmax(dim=3)
            matched_flow = (chances @ _offsets(exact)).permute(0, 3, 1, 2)
            share = (chances * neighbours(last_objects)).sum(dim=3)
            votes = (voters @ exact.flatten(1, 2) * self.log_joint_sharpness.exp()).softmax(dim=2)
            joint_flow = ((votes @ _offsets(exact)).transpose(1, 2) @ owners).view_as(last_flow)
            on_objects = torch.stack([share, exact.amax(dim=3)], dim=1)

        flows = torch.cat([matched_flow, last_flow, joint_flow], dim=1).to(clues.dtype)
        fine = self.clues(torch.cat([clues, 2 * flows], dim=1))
        fine = (fine + self.matches(matches.permute(0, 3, 1, 2))).relu()
        coarse = (self.down(fine) + self.context(context)).relu()
        for layer in self.spread:
            coarse = coarse + layer(coarse).relu()
        joint = self.joint(voters @ fine.flatten(2).transpose(1, 2)).transpose(1, 2) @ owners
        fine = fine + joint.reshape(fine.shape) + functional.interpolate(coarse, scale_factor=2)
        features = self.mix(fine).relu()
        step, trusts = self.output(features).float().split([2, 3], dim=1)
        in_match, in_last, in_joint = trusts.sigmoid().chunk(3, dim=1)
        flow = step + in_match * matched_flow + in_last * last_flow + in_joint * joint_flow
        return FlowEstimate(
            flow.clamp(-2.0 * _RADIUS, 2.0 * _RADIUS), matched_flow, features, on_objects
        )


def _offsets(like: Tensor) -> Tensor:
    """Returns the step to each neighbour, as (49, 2)."""
    return cell_positions(like.new_empty(1, 1, _SIDE, _SIDE)).flatten(1).T - _RADIUS
