"""Chooses mixed precision only where it is faster."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn


def has_bfloat16(device: torch.device) -> bool:
    """Returns whether the device has native bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def exempt_slow_convolutions(network: nn.Module) -> None:
    """Makes the grouped convolutions that are slow in bfloat16 run in float32.

    On a CPU, only the plain 3x3 depthwise convolution has fast bfloat16 gradients.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            is_plain = (layer.kernel_size, layer.dilation) == ((3, 3), (1, 1))
            if layer.stride != (1, 1) or (layer.weight.requires_grad and not is_plain):
                layer.forward = partial(_in_float32, layer.forward)  # type: ignore[method-assign]


def _in_float32(forward: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return forward(features.float()).to(features.dtype)
