"""Computes evidence for which object a cell belongs to, from its appearance and its motion."""

import torch
from torch import Tensor
from torch.nn import functional


def regions(masks: Tensor) -> Tensor:
    """Returns (B, K, 2, h, w) weights for two regions: on each object, and around it."""
    near = functional.max_pool2d(functional.avg_pool2d(masks, 2), 3, stride=1, padding=1)
    around = functional.interpolate(near, scale_factor=2) * (1 - masks)
    return torch.stack([masks * masks, around], dim=2)


def sum_over(weights: Tensor, maps: Tensor) -> Tensor:
    """Returns (B, K, 2, C + 1): each channel's sum over each region, and the region's weight."""
    counted = torch.cat([maps, torch.ones_like(maps[:, :1])], dim=1).flatten(2)
    sums = weights.flatten(3).flatten(1, 2) @ counted.transpose(1, 2)
    return torch.unflatten(sums.float(), 1, (-1, 2))


def means_of(sums: Tensor) -> Tensor:
    return sums[..., :-1] / (sums[..., -1:] + 0.05)


def likeness(appearance: Tensor, means: Tensor) -> Tensor:
    """Returns the (B, K, N, h, w) products of each cell's appearance with (B, K, N, C) means."""
    products = means.flatten(1, 2) @ appearance.flatten(2)
    return products.reshape(*means.shape[:3], *appearance.shape[2:])


def motion_gaps(flow: Tensor, weights: Tensor) -> Tensor:
    """Returns (B, K, 2, h, w) gaps, from 0 to 1, between each cell's and each region's motion."""
    with torch.autocast(flow.device.type, enabled=False):
        means = means_of(sum_over(weights, flow))
    gaps = (flow[:, None, None] - means[..., None, None]).abs()
    return (1.5 * (gaps[:, :, :, 0] + gaps[:, :, :, 1])).tanh()
