"""Runs a step's forward and backward pass, either directly or as a recorded CUDA graph."""

import torch
from torch import Tensor, nn

from evseg_ros.offline.training.precision import has_bfloat16
from evseg_ros.offline.training.replay import Batch

_MAX_GRADIENT_NORM = 5.0
# cuDNN chooses its kernels during these passes, which it cannot do while a graph is recorded.
_WARM_UP_PASSES = 3

# An outcome has the weighted losses by name, and the gradient's norm before clipping.
Outcome = tuple[dict[str, Tensor], Tensor]


class Gradients:
    """A callable that leaves a batch's clipped gradients in the objective's parameters."""

    def __init__(self, objective: nn.Module, device: torch.device) -> None:
        self._objective, self._device = objective, device
        self._is_mixed = has_bfloat16(device)

    def __call__(self, batch: Batch) -> Outcome:
        self._objective.zero_grad()
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._is_mixed):
            losses = self._objective(batch)
        torch.autograd.backward(torch.stack(list(losses.values())).sum())
        norm = nn.utils.clip_grad_norm_(self._objective.parameters(), _MAX_GRADIENT_NORM)
        return {name: loss.detach() for name, loss in losses.items()}, norm


class GraphedGradients(Gradients):
    """The same pass as a CUDA graph, for batches that all have one shape.

    The graph saves time because Python starts kernels more slowly than a GPU finishes them.
    """

    _recording: tuple[torch.cuda.CUDAGraph, Batch, Outcome] | None = None

    def __call__(self, batch: Batch) -> Outcome:
        self._recording = self._recording or self._record(batch)
        graph, inputs, outcome = self._recording
        for name, values in inputs.items():
            values.copy_(batch[name])
        graph.replay()
        return outcome

    def _record(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, Outcome]:
        inputs = {name: values.clone() for name, values in batch.items()}
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_PASSES):
                super().__call__(inputs)
        self._objective.zero_grad()
        # The data loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            outcome = super().__call__(inputs)
        return graph, inputs, outcome
