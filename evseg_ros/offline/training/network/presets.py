"""Lists the sizes of Bimodal SegNet, and of the tracker that is built on it."""

from dataclasses import dataclass, field, replace

from evseg_ros.sensor.data import Size


@dataclass(frozen=True)
class Architecture:
    """The sizes of a segmenter. Tuples of four run from the finest encoder stage to the coarsest.

    An encoder is `unet`, `thin`, or the name of a timm model. The two encoders must have the same
    strides.
    """

    input_size: Size
    image_encoder: str
    event_encoder: str
    # This is CDCA's width in each stage. Zero leaves only its closing 1x1 convolution.
    attention_widths: tuple[int, ...]
    attention_heads: int
    # If this is set, the image encoder goes on from the fused features. A thin event encoder needs
    # that, as the image encoder then has the only deep layers.
    shares_trunk: bool
    stage_weights: tuple[float, ...]
    atrous_rates: tuple[int, ...]
    apfa_width: int
    # These run from the finest decoder stage to the second coarsest.
    decoder_widths: tuple[int, ...]
    separable: bool
    head_width: int
    prototypes: int
    # Zero leaves the refiner out.
    refiner_width: int = 0
    # In a pruned network, this gives the number of channels left in each channel group.
    inner_widths: tuple[tuple[str, int], ...] = ()
    # This is the width of the layers that join DINOv2 to the decoder. Zero leaves DINOv2 out. Runs
    # record the `repr` of their architecture, so a field that older records lack must stay out of
    # it.
    vit_width: int = field(default=0, repr=False)

    def extends(self, other: "Architecture") -> bool:
        """Returns whether `other` is this network, apart from pruning and a missing refiner."""
        alike = replace(self, inner_widths=other.inner_widths)
        return other in (alike, replace(alike, refiner_width=0))


@dataclass(frozen=True)
class TrackerDesign:
    """The sizes of a tracker.

    `without` names the parts to leave out in an ablation: `events`, `acmf` or `guide`.
    """

    # The input is smaller than the segmenter's, to leave time for both networks. Each side is a
    # multiple of 16.
    input_size: tuple[int, int] = (288, 208)
    width: int = 32
    matching_width: int = 64
    key_width: int = 32
    without: tuple[str, ...] = ()


PRESETS = {
    "paper": Architecture(
        input_size=Size(296, 296),
        image_encoder="unet",
        event_encoder="unet",
        attention_widths=(64, 128, 256, 512),
        attention_heads=8,
        shares_trunk=False,
        stage_weights=(0.1, 0.2, 0.3, 0.4),
        atrous_rates=(6, 12, 18, 24),
        apfa_width=512,
        decoder_widths=(64, 128, 256),
        separable=False,
        head_width=128,
        prototypes=28,
    ),
    "realtime": Architecture(
        input_size=Size(352, 256),
        image_encoder="mobilenetv4_conv_small.e2400_r224_in1k",
        event_encoder="thin",
        attention_widths=(0, 0, 16, 32),
        attention_heads=2,
        shares_trunk=True,
        stage_weights=(0.1, 0.2, 0.3, 0.4),
        atrous_rates=(1, 2, 3, 4),
        apfa_width=96,
        decoder_widths=(32, 64, 96),
        separable=True,
        head_width=64,
        prototypes=12,
        refiner_width=128,
    ),
}
PRESETS["large"] = replace(PRESETS["realtime"], vit_width=160)
