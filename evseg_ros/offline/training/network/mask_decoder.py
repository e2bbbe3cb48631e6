"""Defines the tracker's decoder, which corrects the last masks after the flow has moved them.

Most of it is shared by all objects. A thin part runs for each object, and tells them apart.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evseg_ros.offline.training.network.matching import MASK_FEATURES, describe_masks

MASK_STRIDE = 4

_THIN = 16
_SUBPIXELS = 4
_MOST_TRUST = 16.0


class MaskDecoder(nn.Module):
    """The mask decoder. `clues` counts an object's maps of evidence, beside mask and shape."""

    def __init__(self, shared_channels: int, fine_channels: int, clues: int, width: int) -> None:
        super().__init__()
        self.features = nn.Conv2d(shared_channels, width, 1)
        self.summary = nn.Conv2d(_SUBPIXELS * (MASK_FEATURES + 3) + clues, width, 1, bias=False)
        self.shared = nn.Conv2d(width, width, 3, padding=1)
        self.gain, self.offset, self.late_offset = (nn.Conv2d(width, _THIN, 1) for _ in range(3))
        self.each = nn.Conv2d(2 * _SUBPIXELS + clues, _THIN, 3, padding=1, bias=False)
        self.each_wide = nn.Conv2d(_THIN, _THIN, 3, padding=2, dilation=2, bias=False)
        self.each_output = nn.Conv2d(_THIN, _SUBPIXELS, 1)
        self.up = nn.Conv2d(width, fine_channels, 1)
        self.fine_summary = nn.Conv2d(MASK_FEATURES + 1, fine_channels, 3, padding=1, bias=False)
        self.fine = nn.Conv2d(fine_channels, fine_channels, 3, padding=1)
        # The outputs are the background's logit, and how far to trust the carried masks, the shape
        # priors and the appearance.
        self.fine_output = nn.Conv2d(fine_channels, 4, 1)
        with torch.no_grad():
            for layer in (self.each_output, self.fine_output):
                layer.weight *= 0.3
            self.gain.get_parameter("bias").fill_(1)
            self.fine_output.get_parameter("bias").copy_(torch.tensor([1.0, 0.0, -1.0, -2.0]))

    def forward(
        self,
        shared: Tensor,
        fine: Tensor,
        carried: Tensor,
        shapes: Tensor,
        clues: Tensor,
        likeness: Tensor,
    ) -> Tensor:
        """Returns (B, 1 + K, h, w) logits, of which the background's come first.

        `fine`, and the (B, K, h, w) `carried` masks, `shapes` and `likeness`, are at the masks'
        stride. `shared` and `clues` (B, K, C, h/2, w/2) are at twice that stride.
        """
        batch, slots, rows, columns = carried.shape
        described = torch.cat([describe_masks(carried), shapes.sum(dim=1, keepdim=True)], dim=1)
        evidence = torch.cat([_subpixels(carried), clues.to(carried.dtype), _subpixels(shapes)], 2)
        # This sums the evidence for whichever object is expected in each cell.
        expected = (evidence * functional.avg_pool2d(carried, 2)[:, :, None]).sum(dim=1)
        summary = torch.cat([expected, _subpixels(described).flatten(1, 2)], dim=1)
        shared = (self.features(shared) + self.summary(2 * summary)).relu()
        shared = shared + self.shared(shared).relu()

        per_object = self.each(_channels_last(2 * evidence.flatten(0, 1))).unflatten(
            0, (batch, slots)
        )
        per_object = (per_object * self.gain(shared)[:, None] + self.offset(shared)[:, None]).relu()
        wide = self.each_wide(per_object.flatten(0, 1)).unflatten(0, (batch, slots))
        per_object = per_object + (wide + self.late_offset(shared)[:, None]).relu()
        own = functional.pixel_shuffle(self.each_output(per_object.flatten(0, 1)), 2)

        fine = fine + functional.interpolate(self.up(shared), scale_factor=2)
        fine = self.fine((fine + self.fine_summary(2 * described)).relu()).relu()
        background, trusts = self.fine_output(fine).float().split([1, 3], dim=1)
        in_carried, in_shapes, in_looks = (_MOST_TRUST * trusts.sigmoid()).chunk(3, dim=1)
        own = own.float().reshape(batch, slots, rows, columns)
        objects = 2 * own + in_carried * carried + in_shapes * shapes + in_looks * likeness
        return torch.cat([4 * background, objects], dim=1)


def _subpixels(maps: Tensor) -> Tensor:
    """Splits each 2x2 block into channels, and returns (B, C, 4, h/2, w/2).

    ONNX Runtime takes five times as long over `pixel_unshuffle`.
    """
    batch, _, rows, columns = maps.shape
    pairs = maps.reshape(-1, columns // 2, 2).transpose(1, 2)
    return pairs.reshape(batch, -1, rows // 2, _SUBPIXELS, columns // 2).transpose(2, 3)


def _channels_last(maps: Tensor) -> Tensor:
    return maps.contiguous(memory_format=torch.channels_last)
