"""Runs the Muon optimiser in float32, for CPUs without bfloat16.

PyTorch's Muon always uses bfloat16, which takes most of a step on such a CPU.
"""

import torch
from torch import Tensor


class Float32Muon(torch.optim.Muon):
    """Muon with Nesterov momentum and `match_rms_adamw` only, and with PyTorch's state."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate, momentum = group["lr"], group["momentum"]
            for matrix in (weight for weight in group["params"] if weight.grad is not None):
                average = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
                average.lerp_(matrix.grad, 1 - momentum)
                direction = matrix.grad.lerp(average, momentum)
                update = _orthogonalised(direction, group["ns_coefficients"], group["ns_steps"])
                matrix.mul_(1 - rate * group["weight_decay"])
                matrix.sub_(update, alpha=rate * 0.2 * max(matrix.shape) ** 0.5)


def _orthogonalised(matrix: Tensor, coefficients: tuple[float, float, float], steps: int) -> Tensor:
    """Orthogonalises by Newton-Schulz iteration, on the side that gives the smaller square."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T, coefficients, steps).T
    linear, cubic, quintic = coefficients
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(steps):
        square = matrix @ matrix.T
        matrix = linear * matrix + (cubic * square + quintic * square @ square) @ matrix
    return matrix
