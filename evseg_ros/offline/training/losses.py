"""Computes the segmenter's training losses, from the targets of `instance_targets`."""

import torch
from torch import Tensor
from torch.nn import functional

from evseg_ros.offline.training.network.heads import Proposals, to_proposals
from evseg_ros.offline.training.network.segnet import Maps
from evseg_ros.sensor.data import Size

_WEIGHTS = {
    "score": 4.0,
    "dice": 2.0,
    "pixels": 1.0,
    "box": 1.0,
    "votes": 0.5,
    "edges": 0.25,
    "phantoms": 0.5,
    "classes": 1.0,
}
_LOGIT_LIMIT = 16
_SMALL_CLASS_CELLS = 200
_EDGE_PRIOR_LOGIT = -4


def segnet_losses(maps: Maps, batch: dict[str, Tensor], whole: Size) -> dict[str, Tensor]:
    """Returns the losses by name. They are weighted, so that their sum is the objective."""
    proposals = to_proposals(maps.cells.float(), maps.pixels.float(), whole)
    weights = batch["cell_weights"]
    total_weight = weights.sum().clamp(min=len(weights))
    box_errors = _box_loss(proposals.boxes, batch["cell_boxes"])
    losses = {"box": (box_errors * weights).sum(), **_mask_losses(proposals, batch)}
    losses = {name: loss / total_weight for name, loss in losses.items()}
    losses["votes"] = _vote_loss(proposals.votes, batch)
    losses["edges"] = _edge_loss(proposals.prototypes, batch["edges"])
    losses["phantoms"] = _empty_scene_loss(proposals.score_logits, weights)
    if maps.class_logits is not None:
        stride = batch["classes"].shape[2] // maps.class_logits.shape[3]
        classes = batch["classes"][:, stride // 2 :: stride, stride // 2 :: stride]
        losses["classes"] = _class_loss(maps.class_logits.float(), classes.long())
    return {name: _WEIGHTS[name] * loss for name, loss in losses.items()}


def _box_loss(boxes: Tensor, truth: Tensor) -> Tensor:
    """Returns one minus the generalised IoU. A CUDA graph cannot hold torchvision's version."""
    lesser, greater = torch.minimum(boxes, truth), torch.maximum(boxes, truth)

    def area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high[..., 2:] - low[..., :2]).clamp(min=0).unbind(-1)
        return width * height

    shared, hull = area(greater, lesser), area(lesser, greater)
    union = area(boxes, boxes) + area(truth, truth) - shared
    return 2 - shared / union - union / hull


def _class_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """Returns a cross entropy in which each class weighs about the same.

    Otherwise the background and the largest part would outweigh all the others.
    """
    numbers = torch.arange(logits.shape[1], device=classes.device)
    areas = (classes.flatten() == numbers[:, None]).sum(dim=1)
    return functional.cross_entropy(logits, classes, weight=1 / (areas + _SMALL_CLASS_CELLS))


def _mask_losses(proposals: Proposals, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    sampled, truth = batch["sampled"], batch["masks"]
    weights = batch["cell_weights"].sum(dim=1, keepdim=True) / sampled.shape[1]
    kernels = proposals.kernels.take_along_dim(sampled[..., None], dim=1)
    logits = (kernels @ proposals.prototypes.flatten(2)).clamp(min=-_LOGIT_LIMIT)
    masks, area = logits.sigmoid(), truth.sum(dim=2)
    dice = 2 * (masks * truth).sum(dim=2) / ((masks**2).sum(dim=2) + (truth**2).sum(dim=2) + 1e-3)
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")

    # A cell's score learns the IoU of its own mask, so that scores rank masks.
    with torch.no_grad():
        overlap = torch.minimum(masks, truth).sum(dim=2)
        iou = overlap / (masks.sum(dim=2) + area - overlap + 1e-3)
    scores = proposals.score_logits
    on_objects = _quality_focal(scores.take_along_dim(sampled, dim=1), iou) * weights
    off_objects = _quality_focal(scores, torch.zeros_like(scores)) * batch["background"]
    return {
        "score": on_objects.sum() + 0.5 * off_objects.sum(),
        "dice": ((1 - dice) * weights).sum(),
        "pixels": (entropy.sum(dim=2) / (2 * area + 30) * weights).sum(),
    }


def _quality_focal(logits: Tensor, quality: Tensor) -> Tensor:
    entropy = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    return entropy * (logits.sigmoid() - quality) ** 2


def _empty_scene_loss(score_logits: Tensor, cell_weights: Tensor) -> Tensor:
    """Penalises the best score in each picture that has no objects.

    In such a picture, the best cell alone decides whether the arm grasps at nothing.
    """
    is_bare = cell_weights.sum(dim=1) == 0
    return (functional.softplus(score_logits.amax(dim=1)) * is_bare).mean()


def _edge_loss(prototypes: Tensor, edges: Tensor) -> Tensor:
    """Trains two of the prototypes on edges, so that features show where touching objects part."""
    logits = prototypes[:, :2].flatten(2) + _EDGE_PRIOR_LOGIT
    entropy = functional.binary_cross_entropy_with_logits(logits, edges, reduction="none")
    return (entropy.sum(dim=(0, 2)) / (edges.sum(dim=(0, 2)) + 50 * len(edges))).sum()


def _vote_loss(votes: Tensor, batch: dict[str, Tensor]) -> Tensor:
    low, high = batch["pixel_boxes"].chunk(2, dim=2)
    errors = (votes.flatten(2).transpose(1, 2) - (low + high) / 2) / (high - low).clamp(min=0.04)
    weights = batch["pixel_weights"]
    return (2 * errors.abs().sum(dim=2) * weights).sum() / weights.sum().clamp(min=len(weights))
