"""Optimises the convolutions that mix channels with Muon, and everything else with AdamW."""

from typing import Any

import torch
from torch import Tensor

from evseg_ros.errors import EvsegError
from evseg_ros.offline.training.muon import Float32Muon
from evseg_ros.offline.training.network.trunk import Trunk
from evseg_ros.offline.training.precision import has_bfloat16

_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.6
_PRETRAINED_RATE_SHARE = 0.4
# DINOv2 learns slowly, so that it keeps what it knows of real photos.
_VIT_RATE_SHARE = 0.015
# The class head starts from nothing, even in a short fine-tuning.
_CLASS_HEAD_RATE_SHARE = 15


def schedule(step: int, steps: int) -> float:
    """Returns the share of the learning rate at this step.

    The rate warms up, holds, and then falls to zero. The hold lets a resumed run change its length.
    """
    return min((step + 1) / _WARM_UP_STEPS, 1.0, (steps - step) / (_DECAY_SHARE * steps))


def _as_matrix(kernel: Tensor) -> Tensor:
    """Returns a channels-last kernel as an (outputs, rest) matrix that shares its memory."""
    return kernel.detach().permute(0, 2, 3, 1).view(len(kernel), -1)


class Optimiser:
    """The two optimisers of a network, which must be on its device and in channels-last layout.

    Without `muon`, AdamW takes Muon's place. Only the convolutions that mix channels have weight
    decay.
    """

    def __init__(
        self, network: Trunk, learning_rate: float, weight_decay: float, *, muon: bool
    ) -> None:
        self._learning_rate = learning_rate
        self._class_head = [p for n, p in network.named_parameters() if n.startswith("class_head")]
        self._matrices: list[tuple[Tensor, Tensor]] = []
        groups: dict[tuple[bool, float], list[Tensor]] = {}
        for name, parameter in network.named_parameters():
            share = _PRETRAINED_RATE_SHARE if name.startswith("image_stages") else 1.0
            if name.startswith("vit.dinov2"):
                share = _VIT_RATE_SHARE
            is_output = name.startswith(network.output_layers)
            mixes = parameter.ndim == 4 and parameter.shape[1] > 3 and not is_output
            if mixes:
                self._matrices.append((parameter, _as_matrix(parameter)))
            groups.setdefault((mixes, share), []).append(
                self._matrices[-1][1] if mixes else parameter
            )

        def chosen(for_muon: bool) -> list[dict[str, Any]]:
            return [
                {"params": p, "share": s} for (mixes, s), p in groups.items() if mixes == for_muon
            ]

        muon_kind = torch.optim.Muon if has_bfloat16(self._matrices[0][0].device) else Float32Muon
        self._optimisers: list[torch.optim.Optimizer] = [
            muon_kind(chosen(True), weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw")
            if muon
            else torch.optim.AdamW(chosen(True), weight_decay=weight_decay),
            torch.optim.AdamW(chosen(False), betas=(0.9, 0.98), weight_decay=0.0, fused=True),
        ]

    def step(self, rate_share: float) -> None:
        for kernel, matrix in self._matrices:
            if kernel.grad is not None:
                matrix.grad = _as_matrix(kernel.grad)
        before = [parameter.detach().clone() for parameter in self._class_head]
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self._learning_rate * rate_share * group["share"]
            optimiser.step()
        # The class head's step is stretched afterwards, because a parameter group of its own would
        # not fit the optimiser state in saved checkpoints.
        for parameter, earlier in zip(self._class_head, before, strict=True):
            parameter.detach().lerp_(earlier, 1 - _CLASS_HEAD_RATE_SHARE)

    def state(self) -> list[dict[str, Any]]:
        return [optimiser.state_dict() for optimiser in self._optimisers]

    def restore(self, states: list[dict[str, Any]]) -> None:
        for optimiser, state in zip(self._optimisers, states, strict=True):
            if ("betas" in state["param_groups"][0]) != isinstance(optimiser, torch.optim.AdamW):
                raise EvsegError("the run began with another optimiser: resume it with that one")
            optimiser.load_state_dict(state)
