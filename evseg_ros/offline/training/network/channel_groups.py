"""Finds channel groups, which only one layer reads, so that pruning can change their width."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

# In the `realtime` network, the layers of each of these modules run in one straight line.
_STRAIGHT = re.compile(r"image_stages\.([01]|[23]\.\d+)|.*\.(convs|tower)")


class ChannelGroup(NamedTuple):
    """The channels that `writer` gives and only `reader` takes.

    The layers `between` them treat each channel alone. `after` normalises the reader's output.
    """

    writer: nn.Conv2d
    between: list[nn.Module]
    reader: nn.Conv2d
    after: nn.BatchNorm2d


def channel_groups(network: nn.Module) -> Iterator[tuple[str, ChannelGroup]]:
    """Yields each of the network's channel groups, with the name of its writer."""
    for prefix, module in network.named_modules():
        if not _STRAIGHT.fullmatch(prefix):
            continue
        found = module.named_modules(prefix=prefix)
        names, layers = zip(
            *((n, m) for n, m in found if isinstance(m, nn.Conv2d | nn.BatchNorm2d)), strict=True
        )
        mixers = [at for at, layer in enumerate(layers) if getattr(layer, "groups", 0) == 1]
        for first, last in pairwise(mixers):
            between = list(layers[first + 1 : last])
            yield names[first], ChannelGroup(layers[first], between, *layers[last : last + 2])


@torch.no_grad()
def narrow(group: ChannelGroup, kept: Tensor) -> None:
    """Removes all of the group's channels but those whose indices are in `kept`."""
    for layer in (group.writer, *group.between):
        for name, values in layer.named_parameters(recurse=False):
            setattr(layer, name, nn.Parameter(values[kept], values.requires_grad))
        if isinstance(layer, nn.Conv2d):
            layer.out_channels = len(kept)
            if layer is not group.writer:
                layer.in_channels = layer.groups = len(kept)
        elif isinstance(layer, nn.BatchNorm2d):
            layer.num_features = len(kept)
            for name in ("running_mean", "running_var"):
                setattr(layer, name, layer.get_buffer(name)[kept])
    reader = group.reader
    reader.weight = nn.Parameter(reader.weight[:, kept], reader.weight.requires_grad)
    reader.in_channels = len(kept)
