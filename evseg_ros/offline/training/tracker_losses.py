"""Computes the tracker's losses: the paper's equation 7, and four that guide its inner parts."""

from torch import Tensor
from torch.nn import functional

from evseg_ros.offline.training.network.egmm import TrackerOutputs

_WEIGHTS = {
    "bce": 0.5,
    "jaccard": 0.5,
    "flow": 0.2,
    "coarse": 0.05,
    "matches": 0.04,
    "identities": 0.04,
}
_SMALL_AREA = 8  # This area is in cells of a mask.


def tracker_losses(step: TrackerOutputs, masks: Tensor, flow: Tensor) -> dict[str, Tensor]:
    """Returns one window's (B,) losses. They are weighted, so that their sum is the objective."""
    predicted = step.memory.masks
    area = masks.sum(dim=(2, 3))
    entropy = functional.binary_cross_entropy(
        predicted * (1 - 2e-5) + 1e-5, masks, reduction="none"
    ).sum(dim=(2, 3))
    # This form of the Jaccard index is best at the true share of a cell that is partly covered.
    errors = (predicted - masks).abs().sum(dim=(2, 3))
    union = (predicted.sum(dim=(2, 3)) + area + errors) / 2
    # An object's own size sets the scale, so that small ones count as much as large ones.
    objects = (area > 0).sum(dim=1).clamp(min=1)
    # The logarithm keeps an object that is lost for good from drowning out the others.
    losses = {
        "bce": (entropy / (union.detach() + _SMALL_AREA)).log1p().sum(dim=1) / objects,
        "jaccard": (errors / (union + 2)).sum(dim=1) / objects,
        "flow": _flow_loss(step.memory.flow, flow, masks),
        "coarse": _flow_loss(step.coarse_flow, flow, masks),
        "matches": _flow_loss(step.matched_flow, flow, masks),
        "identities": _identity_loss(step.identities.float(), masks).sum(dim=1) / objects,
    }
    return {name: _WEIGHTS[name] * loss for name, loss in losses.items()}


def _flow_loss(flow: Tensor, truth: Tensor, masks: Tensor) -> Tensor:
    """Returns the flow's error, in which the objects weigh as much as the whole picture.

    A logarithm makes large errors count for less than their size.
    """
    errors = (((flow - truth) ** 2).sum(dim=1) + 2.5e-5).sqrt().mul(8).log1p()
    weights = functional.avg_pool2d(masks.sum(dim=1, keepdim=True), 2)[:, 0]
    on_objects = (errors * weights).sum(dim=(1, 2)) / (weights.sum(dim=(1, 2)) + 1)
    return on_objects + errors.mean(dim=(1, 2))


def _identity_loss(identities: Tensor, masks: Tensor) -> Tensor:
    """Returns (B, K) losses, which are least when each matching block reads the true object."""
    truth = functional.avg_pool2d(masks, 4)[:, :, None]
    shared = (identities * truth).sum(dim=(3, 4))
    squares = (identities**2).sum(dim=(3, 4)) + (truth**2).sum(dim=(3, 4))
    return ((squares - 2 * shared) / (squares + 0.05)).sum(dim=2)
