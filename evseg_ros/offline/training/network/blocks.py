"""Builds the convolution blocks that the parts of the network share."""

from torch import nn


def conv(
    inputs: int, outputs: int, kernel: int = 3, *, stride: int = 1, rate: int = 1, groups: int = 1
) -> nn.Sequential:
    """Returns a convolution with batch normalisation and ReLU."""
    padding = rate * (kernel - 1) // 2 if kernel % 2 else 0
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, rate, groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def spatial_conv(inputs: int, outputs: int, *, separable: bool, rate: int = 1) -> nn.Sequential:
    """Returns a 3x3 block, or its depthwise-separable equivalent."""
    if not separable:
        return conv(inputs, outputs, rate=rate)
    depthwise = nn.Conv2d(inputs, inputs, 3, padding=rate, dilation=rate, groups=inputs, bias=False)
    return nn.Sequential(depthwise, *conv(inputs, outputs, 1))
