"""Evidence for which object a cell belongs to, from how it looks and how it moves."""

import torch
from torch import Tensor
from torch.nn import functional


def regions(masks: Tensor) -> Tensor:
    """(B, K, 2, h, w) weights: on each object, and around it."""
    near = functional.max_pool2d(functional.avg_pool2d(masks, 2), 3, stride=1, padding=1)
    around = functional.interpolate(near, scale_factor=2) * (1 - masks)
    return torch.stack([masks * masks, around], dim=2)


def sum_over(weights: Tensor, maps: Tensor) -> Tensor:
    """(B, K, 2, C + 1): each channel's sum over those regions, and then their total weight."""
    counted = torch.cat([maps, torch.ones_like(maps[:, :1])], dim=1).flatten(2)
    sums = weights.flatten(3).flatten(1, 2) @ counted.transpose(1, 2)
    return torch.unflatten(sums.float(), 1, (-1, 2))


def means_of(sums: Tensor) -> Tensor:
    return sums[..., :-1] / (sums[..., -1:] + 0.05)


def likeness(looks: Tensor, means: Tensor) -> Tensor:
    """(B, K, N, h, w): the product of each cell's looks with (B, K, N, C) means."""
    products = means.flatten(1, 2) @ looks.flatten(2)
    return products.reshape(*means.shape[:3], *looks.shape[2:])


def motion_gaps(flow: Tensor, weights: Tensor) -> Tensor:
    """(B, K, 2, h, w), from 0 to 1: how unlike each region's mean motion each cell's is."""
    with torch.autocast(flow.device.type, enabled=False):
        means = means_of(sum_over(weights, flow))
    gaps = (flow[:, None, None] - means[..., None, None]).abs()
    return (1.5 * (gaps[:, :, :, 0] + gaps[:, :, :, 1])).tanh()
