"""Defines the refiner, which is a second pass down and up the scales.

The first pass finds objects' edges. This one sees them all at once, and can tell which parts belong
together. Its dense convolutions do the most for their time in int8.
"""

from torch import Tensor, nn

from evseg_ros.offline.training.network.blocks import conv


def _zero_conv(channels: int) -> nn.Sequential:
    """Returns a block whose output starts at zero, so that it can be added to a trained network."""
    convolution, normalisation, _ = conv(channels, channels)
    nn.init.zeros_(normalisation.get_parameter("weight"))
    return nn.Sequential(convolution, normalisation)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convs = nn.Sequential(conv(channels, channels), _zero_conv(channels))

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = features + self.convs(features)
        return output


class Refiner(nn.Module):
    """A residual U-Net at a half and a quarter of its input's resolution.

    It has `width` channels at the quarter resolution.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.down = conv(channels, channels, stride=2)
        self.coarse = nn.Sequential(
            conv(channels, width, stride=2),
            _Residual(width),
            _Residual(width),
            conv(width, channels, 1),
            nn.Upsample(scale_factor=2),
        )
        self.up = nn.Sequential(_Residual(channels), nn.Upsample(scale_factor=2))
        self.output = _zero_conv(channels)

    def forward(self, features: Tensor) -> Tensor:
        halved = self.down(features)
        context = self.up(halved + self.coarse(halved))
        output: Tensor = features + self.output(features + context)
        return output
