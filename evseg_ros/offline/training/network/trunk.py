"""Defines the two encoders and their fusion, which the segmenter and the tracker start with."""

from torch import Tensor, nn

from evseg_ros.inference.inputs import EVENT_CHANNELS, IMAGE_CHANNELS
from evseg_ros.offline.training.network.encoders import build_encoder
from evseg_ros.offline.training.network.fusion import CrossDomainAttention
from evseg_ros.offline.training.network.presets import Architecture


class Trunk(nn.Module):
    """The base class of both networks, which gives their encoders' weights the same names."""

    # These name the layers that give the outputs, which are trained more gently.
    output_layers: tuple[str, ...]
    # Quantising leaves these layers and all that follows them in float, except for `int8_layers`.
    float_layers: tuple[str, ...]
    int8_layers: tuple[str, ...] = ()
    # These are the digests of the pictures that the weights learnt from, as far as they are known.
    trained_on: frozenset[str] = frozenset()

    def __init__(self, architecture: Architecture, stages: int, *, pretrained: bool) -> None:
        super().__init__()
        self.architecture = spec = architecture
        self.input_size = spec.input_size
        image = build_encoder(spec.image_encoder, IMAGE_CHANNELS, pretrained=pretrained)
        event = build_encoder(spec.event_encoder, EVENT_CHANNELS, pretrained=pretrained)
        if image.strides != event.strides:
            raise ValueError(f"{spec.image_encoder} and {spec.event_encoder} differ in stride")
        self.strides, self.widths = image.strides[:stages], image.widths[:stages]
        self.image_stages = nn.ModuleList(list(image.stages)[:stages])
        self.event_stages = nn.ModuleList(list(event.stages)[:stages])
        self.attention = nn.ModuleList(
            CrossDomainAttention(*widths, spec.attention_heads)
            for widths in zip(self.widths, event.widths, spec.attention_widths, strict=False)
        )

    def fuse(self, image: Tensor, events: Tensor) -> list[Tensor]:
        """Returns each stage's fused features, finest first."""
        fused = []
        for image_stage, event_stage, attention in zip(
            self.image_stages, self.event_stages, self.attention, strict=True
        ):
            image, events, merged = attention(image_stage(image), event_stage(events))
            fused.append(merged)
            if self.architecture.shares_trunk:
                image = merged
        return fused
