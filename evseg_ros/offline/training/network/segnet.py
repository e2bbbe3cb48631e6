"""Defines the segmenter: two encoders, CDCA at each stage, APFA, a U-Net decoder and the heads."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from evseg_ros.offline.training.network.blocks import conv, spatial_conv
from evseg_ros.offline.training.network.fusion import AtrousPyramid
from evseg_ros.offline.training.network.heads import CELL_STRIDE, PROTOTYPE_STRIDE, InstanceHead
from evseg_ros.offline.training.network.presets import Architecture
from evseg_ros.offline.training.network.refiner import Refiner
from evseg_ros.offline.training.network.trunk import Trunk
from evseg_ros.offline.training.network.vit import TOKEN_STRIDE, VitBranch


class Maps(NamedTuple):
    """The segmenter's raw outputs.

    `to_proposals` decodes `cells` and `pixels`. `class_logits` is at the decoder's finest stride.
    """

    cells: Tensor
    pixels: Tensor
    class_logits: Tensor | None


def channels_last_inputs(batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Returns a batch's image and events, in the memory layout that the network trains in."""
    image, events = (
        batch[name].contiguous(memory_format=torch.channels_last) for name in ("image", "events")
    )
    return image, events


class _DecoderStage(nn.Module):
    """A stage that doubles the resolution, and takes in the encoder's features: equation 23."""

    def __init__(self, inputs: int, skipped: int, width: int, *, separable: bool) -> None:
        super().__init__()
        if separable:
            # Interpolation is cheaper than an up-convolution, and leaves no chequering.
            up = nn.Upsample(scale_factor=2, mode="bilinear")
            self.up: nn.Module = nn.Sequential(nn.Conv2d(inputs, width, 1, bias=False), up)
            first = conv(width + skipped, width, 1)
        else:
            self.up = nn.ConvTranspose2d(inputs, width, 2, stride=2)
            first = conv(width + skipped, width)
        self.convs = nn.Sequential(first, spatial_conv(width, width, separable=separable))

    def forward(self, coarse: Tensor, skipped: Tensor, addition: Tensor | None = None) -> Tensor:
        enlarged = self.up(coarse) if addition is None else self.up(coarse) + addition
        output: Tensor = self.convs(torch.cat([enlarged, skipped], dim=1))
        return output


class BimodalSegNet(Trunk):
    """The segmenter. `classes` counts the background, and zero leaves the class head out."""

    output_layers = float_layers = ("instance_head.cells", "instance_head.pixels", "class_head")

    def __init__(
        self, architecture: Architecture, classes: int = 0, *, pretrained: bool = False
    ) -> None:
        super().__init__(architecture, stages=4, pretrained=pretrained)
        spec = architecture
        self.pyramid = AtrousPyramid(
            self.widths,
            spec.stage_weights,
            spec.atrous_rates,
            spec.apfa_width,
            separable=spec.separable,
        )
        widths = (*spec.decoder_widths, spec.apfa_width)
        self.decoder = nn.ModuleList(
            _DecoderStage(
                widths[level + 1], self.widths[level], widths[level], separable=spec.separable
            )
            for level in reversed(range(len(spec.decoder_widths)))
        )
        width_at = dict(zip(self.strides, widths, strict=True))
        self.instance_head = InstanceHead(
            width_at[CELL_STRIDE],
            width_at[PROTOTYPE_STRIDE],
            spec.head_width,
            spec.prototypes,
            separable=spec.separable,
        )
        self.class_head = nn.Conv2d(widths[0], classes, 1) if classes else None
        self.refiner = (
            Refiner(width_at[CELL_STRIDE], spec.refiner_width) if spec.refiner_width else None
        )
        self.vit = None
        if spec.vit_width:
            channels = self.widths[self.strides.index(TOKEN_STRIDE)]
            self.vit = VitBranch(spec.input_size, channels, spec.vit_width, width_at)
            if pretrained:
                self.vit.load_pretrained()

    def forward(self, image: Tensor, events: Tensor, tokens: Tensor | None = None) -> Maps:
        return self.heads(self.features(image, events, tokens))

    def features(
        self, image: Tensor, events: Tensor, tokens: Tensor | None = None
    ) -> dict[int, Tensor]:
        """Returns the decoder's features by their stride. `tokens` goes to the `VitBranch`."""
        fused = self.fuse(image, events)
        if not self.vit:
            return self.decode(fused, {})
        return self.decode(fused, self.vit(image, fused[self.strides.index(TOKEN_STRIDE)], tokens))

    def decode(self, fused: list[Tensor], additions: dict[int, Tensor]) -> dict[int, Tensor]:
        decoded = self.pyramid(fused)
        if additions:
            decoded = decoded + additions[self.strides[-1]]
        at_stride = {self.strides[-1]: decoded}
        for stage, skipped, stride in zip(
            self.decoder, fused[-2::-1], self.strides[-2::-1], strict=True
        ):
            decoded = stage(decoded, skipped, additions.get(stride))
            if self.refiner and stride == CELL_STRIDE:
                decoded = self.refiner(decoded)
            at_stride[stride] = decoded
        return at_stride

    def heads(self, at_stride: dict[int, Tensor]) -> Maps:
        finest = at_stride[self.strides[0]]
        cells, pixels = self.instance_head(at_stride[CELL_STRIDE], at_stride[PROTOTYPE_STRIDE])
        return Maps(cells, pixels, self.class_head(finest) if self.class_head else None)
