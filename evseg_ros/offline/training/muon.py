"""Muon for CPUs without bfloat16. PyTorch's always uses it, which there takes most of a step."""

import torch
from torch import Tensor


class Float32Muon(torch.optim.Muon):
    """With Nesterov momentum and `match_rms_adamw` only. Its state is the same as PyTorch's."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate, momentum = group["lr"], group["momentum"]
            for matrix in (each for each in group["params"] if each.grad is not None):
                average = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
                average.lerp_(matrix.grad, 1 - momentum)
                direction = matrix.grad.lerp(average, momentum)
                update = _orthogonalised(direction, group["ns_coefficients"], group["ns_steps"])
                matrix.mul_(1 - rate * group["weight_decay"])
                matrix.sub_(update, alpha=rate * 0.2 * max(matrix.shape) ** 0.5)


def _orthogonalised(matrix: Tensor, coefficients: tuple[float, float, float], steps: int) -> Tensor:
    """By Newton-Schulz iteration, on the side that makes the smaller square."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T, coefficients, steps).T
    linear, cubic, quintic = coefficients
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(steps):
        square = matrix @ matrix.T
        matrix = linear * matrix + (cubic * square + quintic * square @ square) @ matrix
    return matrix
