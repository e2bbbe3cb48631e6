"""Adds DINOv2 (Oquab et al., 2023) to the segmenter, for what it has learnt from real photos.

It works beside the trunk, on the same stride-16 grid. Its first blocks see only the frame, and stay
frozen. The later ones can learn, and then also get the trunk's features, and with them the events.
"""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from evseg_ros.errors import EvsegError, cause_of
from evseg_ros.offline.training.network.blocks import conv
from evseg_ros.sensor.data import Size

REPOSITORY = "facebook/dinov2-small"
TOKEN_STRIDE = 16

_PATCH_PX = 14
_WIDTH = 384
_HEADS = 6
# The published network has 12. Leaving out the last three saves a quarter of its time.
_BLOCKS = 9
_FROZEN_BLOCKS = 3
# The outputs of these blocks, counted from 1, are the features.
_TAPPED_BLOCKS = 3, 6, 9
# This is about the root mean square of the tokens that the trunk's features are added to.
_TOKEN_SIZE = 0.04
_IMAGENET_MEAN = 0.485, 0.456, 0.406
_IMAGENET_SPREAD = 0.229, 0.224, 0.225


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(_WIDTH, 1e-6), nn.LayerNorm(_WIDTH, 1e-6)
        self.query_key_value = nn.Linear(_WIDTH, 3 * _WIDTH)
        self.output = nn.Linear(_WIDTH, _WIDTH)
        self.fc1, self.fc2 = nn.Linear(_WIDTH, 4 * _WIDTH), nn.Linear(4 * _WIDTH, _WIDTH)
        self.scale1, self.scale2 = (nn.Parameter(torch.ones(_WIDTH)) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.query_key_value(self.norm1(tokens)).unflatten(2, (3 * _HEADS, -1))
        query, key, value = projected.transpose(1, 2).chunk(3, dim=1)
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens.addcmul(self.output(attended.transpose(1, 2).flatten(2)), self.scale1)
        return tokens.addcmul(self.fc2(functional.gelu(self.fc1(self.norm2(tokens)))), self.scale2)


class Dinov2(nn.Module):
    """The first blocks of the published network, with position embeddings for one picture size."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, _WIDTH, _PATCH_PX, _PATCH_PX)
        rows, columns = (side // TOKEN_STRIDE for side in size.shape)
        self.positions = nn.Parameter(torch.zeros(rows, columns, _WIDTH))
        self.class_token = nn.Parameter(torch.zeros(1, 1, _WIDTH))
        self.blocks = nn.ModuleList(_Block() for _ in range(_BLOCKS))
        mean, spread = torch.tensor([_IMAGENET_MEAN, _IMAGENET_SPREAD])[..., None, None]
        # The input is 4 * (brightness - 0.6).
        self.gain, self.offset = nn.Buffer(0.25 / spread), nn.Buffer((0.6 - mean) / spread)
        self.requires_grad_(False)
        self.blocks[_FROZEN_BLOCKS:].requires_grad_(True)

    def forward(self, image: Tensor, hints: Tensor | None = None) -> Tensor:
        """Returns the tapped blocks' features for `image`, which is the segmenter's input.

        Each block gives (B, 384, h, w). `hints` has that shape too, and is added to the tokens
        after the frozen blocks.
        """
        rows, columns = (side // TOKEN_STRIDE for side in image.shape[2:])
        shrunk = functional.interpolate(
            image, (_PATCH_PX * rows, _PATCH_PX * columns), mode="bilinear"
        )
        return self.tapped(shrunk * self.gain + self.offset, hints)

    def tapped(self, image: Tensor, hints: Tensor | None) -> Tensor:
        """Does the same for an `image` that is normalised for ImageNet, with a patch per token."""
        patches = self.patches(image).permute(0, 2, 3, 1)
        rows, columns = patches.shape[1:3]
        patches = (patches + self.positions[:rows, :columns]).flatten(1, 2)
        tokens = torch.cat([self.class_token.expand(len(image), 1, -1), patches], dim=1)
        taps = []
        for index, block in enumerate(self.blocks):
            if index == _FROZEN_BLOCKS and hints is not None:
                tokens = tokens + functional.pad(hints.flatten(2).transpose(1, 2), (0, 0, 1, 0))
            tokens = block(tokens)
            if index + 1 in _TAPPED_BLOCKS:
                taps.append(functional.layer_norm(tokens[:, 1:], (_WIDTH,)))
        return torch.cat(taps, dim=2).view(len(image), rows, columns, -1).permute(0, 3, 1, 2)

    def load_published(self, published: dict[str, Tensor]) -> None:
        """Loads the weights from the tensors of the published `model.safetensors`."""
        positions = published["embeddings.position_embeddings"].float()
        side = round((positions.shape[1] - 1) ** 0.5)
        square = positions[:, 1:].view(1, side, side, -1).permute(0, 3, 1, 2)
        grid = functional.interpolate(square, self.positions.shape[:2], mode="bicubic")
        state = {
            "positions": grid[0].permute(1, 2, 0),
            "class_token": published["embeddings.cls_token"] + positions[:, :1],
        }
        layers = {"patches": ["embeddings.patch_embeddings.projection"]}
        for index in range(_BLOCKS):
            ours, theirs = f"blocks.{index}", f"encoder.layer.{index}"
            layers[f"{ours}.query_key_value"] = [
                f"{theirs}.attention.attention.{name}" for name in ("query", "key", "value")
            ]
            layers[f"{ours}.output"] = [f"{theirs}.attention.output.dense"]
            for half in (1, 2):
                layers[f"{ours}.norm{half}"] = [f"{theirs}.norm{half}"]
                layers[f"{ours}.fc{half}"] = [f"{theirs}.mlp.fc{half}"]
                state[f"{ours}.scale{half}"] = published[f"{theirs}.layer_scale{half}.lambda1"]
        for layer, sources in layers.items():
            for kind in ("weight", "bias"):
                state[f"{layer}.{kind}"] = torch.cat([published[f"{s}.{kind}"] for s in sources])
        self.load_state_dict(state | dict(self.named_buffers()))


class VitBranch(nn.Module):
    """A branch that turns DINOv2's features into additions to the decoder's features.

    `widths` maps each of the decoder's strides to its width, and `channels` is the width of the
    trunk's stride-16 stage. The additions start at zero, so that the branch can join a trained
    network.
    """

    def __init__(self, size: Size, channels: int, width: int, widths: dict[int, int]) -> None:
        super().__init__()
        self.dinov2 = Dinov2(size)
        self.hints = _zero_projection(channels, _WIDTH)
        self.neck = conv(len(_TAPPED_BLOCKS) * _WIDTH, width, 1)
        # With the trunk's features, the mixer can learn when a frame is too dark or old to trust.
        self.mixer = nn.Sequential(conv(width + channels, width), conv(width, width))
        self.outputs = nn.ModuleDict(
            {str(stride): _zero_projection(width, outputs) for stride, outputs in widths.items()}
        )

    def forward(self, image: Tensor, fused: Tensor, tokens: Tensor | None) -> dict[int, Tensor]:
        """Returns the additions by stride. `tokens` is a frozen DINOv2's output, if it has run."""
        if tokens is None:
            tokens = self.dinov2(image, _TOKEN_SIZE * self.hints(fused))
        seen = self.neck(tokens)
        features = seen + self.mixer(torch.cat([seen, fused], dim=1))
        return {
            int(stride): functional.interpolate(
                output(features), scale_factor=TOKEN_STRIDE / int(stride), mode="bilinear"
            )
            for stride, output in self.outputs.items()
        }

    def freeze(self) -> None:
        """Freezes DINOv2, so that its features depend only on the frame and can be cached."""
        if self.hints.weight.any():
            raise EvsegError("DINOv2 has already learnt in these weights: leave --frozen-vit out")
        self.hints.requires_grad_(False)
        self.dinov2.requires_grad_(False)

    def load_pretrained(self) -> None:
        try:
            published = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
        except Exception as error:  # The hub's client passes on those of its HTTP library.
            raise EvsegError(f"could not get {REPOSITORY}: {cause_of(error)}") from error
        self.dinov2.load_published(published)


def _zero_projection(inputs: int, outputs: int) -> nn.Conv2d:
    projection = nn.Conv2d(inputs, outputs, 1, bias=False)
    nn.init.zeros_(projection.weight)
    return projection
