"""Implements adaptive cross-modal fusion (ACMF), from section 4.3 of the EGMM paper."""

import torch
from torch import Tensor, nn

from evseg_ros.offline.training.network.blocks import conv

_COUPLED_WIDTH = 16


class _Selection(nn.Module):
    """A gate, in which both modalities together decide what to keep of each."""

    def __init__(self, image_channels: int, event_channels: int) -> None:
        super().__init__()
        self.coupled = nn.Sequential(
            conv(image_channels + event_channels, _COUPLED_WIDTH, 1),
            conv(_COUPLED_WIDTH, _COUPLED_WIDTH),
        )
        self.image_filter = nn.Conv2d(_COUPLED_WIDTH, image_channels, 1)
        self.event_filter = nn.Conv2d(_COUPLED_WIDTH, event_channels, 1)
        self.channel_attention = nn.Conv2d(event_channels, event_channels, 1)
        self.spatial_attention = nn.Conv2d(event_channels, 1, 3, padding=1)

    def forward(self, image: Tensor, event: Tensor) -> tuple[Tensor, Tensor]:
        coupled = self.coupled(torch.cat([image, event], dim=1))
        image = image * self.image_filter(coupled).sigmoid()
        event = event * self.event_filter(coupled).sigmoid()
        event = event * self.channel_attention(event.mean(dim=(2, 3), keepdim=True)).sigmoid()
        return image, event * (4 * self.spatial_attention(event).sigmoid())


class AdaptiveFusion(nn.Module):
    """A layer that fuses image and event features.

    Without `is_adaptive`, it is the paper's baseline, which is a convolution of both together.
    """

    def __init__(
        self, image_channels: int, event_channels: int, width: int, *, is_adaptive: bool
    ) -> None:
        super().__init__()
        self.selection = _Selection(image_channels, event_channels) if is_adaptive else None
        self.image = nn.Conv2d(image_channels, width, 1)
        self.event = nn.Conv2d(event_channels, width, 1, bias=False)

    def forward(self, image: Tensor, event: Tensor) -> Tensor:
        if self.selection:
            image, event = self.selection(image, event)
        fused: Tensor = self.image(image) + self.event(event)
        return fused
