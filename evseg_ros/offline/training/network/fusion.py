"""Implements the two fusion modules of the Bimodal SegNet paper.

Cross-domain contextual attention (CDCA) joins the modalities, and atrous pyramidal feature
amplification (APFA) joins the stages.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evseg_ros.offline.training.network.blocks import conv, spatial_conv


class _Pathway(nn.Module):
    """One modality's half of CDCA. The paper's linear embeddings are 1x1 convolutions."""

    def __init__(self, channels: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.residual = nn.Conv2d(channels, width, 1)
        self.interactive = nn.Conv2d(channels, width, 1)
        self.query_key_value = nn.Conv2d(width, 3 * width, 1, bias=False)
        self.output = nn.Conv2d(2 * width, channels, 1)
        # The layer starts as the identity, which leaves a pretrained encoder's features intact.
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def summarise(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns queries (B, heads, d, N) and the context (B, heads, d, d), by equations 5-12."""
        projected = self.query_key_value(self.interactive(features))
        query, key, value = projected.flatten(2).unflatten(1, (3, self.heads, -1)).unbind(1)
        depth, pixels = key.shape[2:]
        # This takes a mean over pixels, because the paper's sum would saturate the softmax.
        context = key @ value.transpose(2, 3) / (pixels * depth**0.5)
        return query, context.softmax(dim=2)

    def forward(self, features: Tensor, query: Tensor, other_context: Tensor) -> Tensor:
        """Enhances the features with the other modality's context, by equations 13-18."""
        residual = self.residual(features)
        attended = (other_context.transpose(2, 3) @ query).reshape(residual.shape)
        enhanced: Tensor = features + self.output(torch.cat([attended, residual], dim=1))
        return enhanced


class CrossDomainAttention(nn.Module):
    """The CDCA module, in which each modality's queries read the other's global context."""

    def __init__(self, image_channels: int, event_channels: int, width: int, heads: int) -> None:
        super().__init__()
        self.image = _Pathway(image_channels, width, heads) if width else None
        self.event = _Pathway(event_channels, width, heads) if width else None
        self.merge = nn.Conv2d(image_channels + event_channels, image_channels, 1)
        with torch.no_grad():
            self.merge.weight[:, :image_channels, 0, 0] = torch.eye(image_channels)

    def forward(self, image: Tensor, event: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the enhanced image features, the enhanced event features, and the two merged."""
        if self.image is not None and self.event is not None:
            image_query, image_context = self.image.summarise(image)
            event_query, event_context = self.event.summarise(event)
            image = self.image(image, image_query, event_context)
            event = self.event(event, event_query, image_context)
        return image, event, self.merge(torch.cat([image, event], dim=1))


class AtrousPyramid(nn.Module):
    """The APFA module of equations 19-22, which pools all stages to the coarsest one's size."""

    def __init__(
        self,
        stage_widths: tuple[int, ...],
        stage_weights: tuple[float, ...],
        rates: tuple[int, ...],
        width: int,
        *,
        separable: bool,
    ) -> None:
        super().__init__()
        self.stage_weights = stage_weights
        self.branches = nn.ModuleList(
            spatial_conv(sum(stage_widths), width // 2, separable=separable, rate=rate)
            for rate in rates
        )
        self.output = conv(len(rates) * (width // 2), width, 1)

    def forward(self, stages: list[Tensor]) -> Tensor:
        rows = stages[-1].shape[2]
        weighted = [
            weight * functional.avg_pool2d(stage, stage.shape[2] // rows)
            for stage, weight in zip(stages, self.stage_weights, strict=True)
        ]
        combined = torch.cat(weighted, dim=1)
        output: Tensor = self.output(torch.cat([branch(combined) for branch in self.branches], 1))
        return output
