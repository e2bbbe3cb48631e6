"""Builds encoders, each cut into the four stages that cross-domain attention (CDCA) fuses."""

from collections import OrderedDict
from itertools import pairwise
from typing import Any, NamedTuple

import timm
from torch import nn

from evseg_ros.errors import EvsegError
from evseg_ros.offline.training.network.blocks import conv


class Encoder(NamedTuple):
    stages: nn.ModuleList
    widths: tuple[int, ...]
    strides: tuple[int, ...]


def build_encoder(name: str, channels: int, *, pretrained: bool) -> Encoder:
    if name == "unet":
        return _unet(channels)
    if name == "thin":
        return _thin(channels)
    return _from_timm(name, channels, pretrained)


def _unet(channels: int) -> Encoder:
    widths = (64, 128, 256, 512)
    stages = [
        nn.Sequential(*[nn.MaxPool2d(2)] * (index > 0), conv(inputs, width), conv(width, width))
        for index, (inputs, width) in enumerate(pairwise((channels, *widths)))
    ]
    return Encoder(nn.ModuleList(stages), widths, (1, 2, 4, 8))


def _thin(channels: int) -> Encoder:
    widths = (16, 16, 32, 32)
    stem = nn.Sequential(conv(channels, widths[0], 4, stride=4), conv(widths[0], widths[0]))
    rest = [conv(inputs, width, stride=2) for inputs, width in pairwise(widths)]
    return Encoder(nn.ModuleList([stem, *rest]), widths, (4, 8, 16, 32))


def _from_timm(name: str, channels: int, pretrained: bool) -> Encoder:
    if not name.startswith(("mobilenetv4_conv", "resnet")):
        raise EvsegError(f"encoder {name}: choose unet, thin, or a timm resnet or mobilenetv4_conv")
    model: Any = timm.create_model(name, pretrained=pretrained, in_chans=channels)
    if name.startswith("resnet"):
        stem = [model.conv1, model.bn1, model.act1, model.maxpool]
        stages = [model.layer1, model.layer2, model.layer3, model.layer4]
        widths = [feature["num_chs"] for feature in model.feature_info[1:]]
    else:
        # The fifth stage only widens the features for the classifier.
        stem, stages = [model.conv_stem, model.bn1], list(model.blocks[:4])
        widths = [
            [layer for layer in stage.modules() if isinstance(layer, nn.Conv2d)][-1].out_channels
            for stage in stages
        ]
    stages[0] = nn.Sequential(OrderedDict(stem=nn.Sequential(*stem), blocks=stages[0]))
    return Encoder(nn.ModuleList(stages), tuple(widths), (4, 8, 16, 32))
