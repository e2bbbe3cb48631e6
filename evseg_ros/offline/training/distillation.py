"""Distils knowledge: a segmenter learns from the labels, and from a larger segmenter too."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evseg_ros.offline.training.losses import segnet_losses
from evseg_ros.offline.training.network.heads import CELL_STRIDE, to_proposals
from evseg_ros.offline.training.network.segnet import BimodalSegNet, channels_last_inputs
from evseg_ros.offline.training.network.vit import TOKEN_STRIDE
from evseg_ros.offline.training.pruning import mask_divergence

_MATCHED_STRIDES = CELL_STRIDE, TOKEN_STRIDE
_FEATURE_WEIGHT = 1.0
_MASK_WEIGHT = 1.0


class DistillationObjective(nn.Module):
    """The segmenter's usual losses, and its distances from a teacher's masks and features.

    The teacher's scores are not copied, because a score must tell the quality of the student's own
    mask.
    """

    def __init__(self, network: BimodalSegNet, teacher: BimodalSegNet) -> None:
        super().__init__()
        self.network, self.teacher = network, teacher.requires_grad_(False)
        teacher.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> "DistillationObjective":
        super().train(mode)
        self.teacher.eval()
        return self

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        image, events = channels_last_inputs(batch)
        features = self.network.features(image, events, batch.get("tokens"))
        taught_features = self.teacher.features(image, events)
        maps, taught_maps = self.network.heads(features), self.teacher.heads(taught_features)
        size = self.network.input_size
        with torch.autocast(image.device.type, enabled=False):
            own, taught = (
                to_proposals(output.cells.float(), output.pixels.float(), size)
                for output in (maps, taught_maps)
            )
            has_objects = batch["cell_weights"].sum(dim=1, keepdim=True) > 0
            masks = (mask_divergence(own, taught, batch["sampled"]) * has_objects).mean()
            gaps = [alignment_gap(features[s], taught_features[s]) for s in _MATCHED_STRIDES]
            return segnet_losses(maps, batch, size) | {
                "taught_masks": _MASK_WEIGHT * masks,
                "taught_features": _FEATURE_WEIGHT * torch.stack(gaps).sum(),
            }


def alignment_gap(own: Tensor, taught: Tensor) -> Tensor:
    """Returns one minus the linear centred kernel alignment of two (B, C, h, w) maps.

    The measure is from Kornblith et al. (2019). It is zero when both maps find the same places
    alike, and it needs no layer to match their widths.
    """
    x, y = (
        functional.normalize(rows - rows.mean(dim=0), dim=0, eps=1e-3)
        for rows in (maps.permute(0, 2, 3, 1).flatten(0, 2).float() for maps in (own, taught))
    )
    gap: Tensor = 1 - (x.T @ y).square().sum() / ((x.T @ x).norm() * (y.T @ y).norm() + 1e-6)
    return gap
