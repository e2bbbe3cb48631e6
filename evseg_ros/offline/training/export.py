"""Writes a network as an ONNX file that describes itself."""

from pathlib import Path

import torch
from torch import Tensor, nn

from evseg_ros.files import whole_file
from evseg_ros.inference.inputs import (
    EVENT_CHANNELS,
    IMAGE_CHANNELS,
    NORMALISATION,
    VOXEL_BINS,
    VOXEL_STRIDE,
)
from evseg_ros.inference.model import FORMAT_VERSION, METADATA_KEY, NEXT, PER_OBJECT, ModelInfo
from evseg_ros.inference.training_data import TRAINED_ON_KEY, join_digests
from evseg_ros.offline.training.network.egmm import EgmmNet, MemoryTensors
from evseg_ros.offline.training.network.heads import to_proposals
from evseg_ros.offline.training.network.segnet import BimodalSegNet

# This is the oldest opset that the exporter writes natively. ONNX Runtime reads it from 1.14 on.
_OPSET = 18
_EXAMPLE_OBJECTS = 10


class Deployed(nn.Module):
    """The segmenter, wrapped to give the outputs that the runtime reads."""

    def __init__(self, network: BimodalSegNet) -> None:
        super().__init__()
        self.network = network
        self.output_names = ["scores", "boxes", "kernels", "prototypes"]
        if network.class_head is not None:
            self.output_names.append("classes")

    def forward(self, image: Tensor, events: Tensor) -> tuple[Tensor, ...]:
        cells, pixels, class_logits = self.network(image, events)
        proposals = to_proposals(cells, pixels, self.network.architecture.input_size)
        outputs = (
            proposals.score_logits.sigmoid(),
            proposals.boxes,
            proposals.kernels,
            proposals.prototypes,
        )
        return outputs if class_logits is None else (*outputs, class_logits.softmax(dim=1))


class DeployedTracker(nn.Module):
    """The tracker, wrapped to do one window's work.

    Its inputs are the window's tensors, `renew`, `shapes` and the memory's fields.
    """

    def __init__(self, network: EgmmNet) -> None:
        super().__init__()
        self.network = network
        self.output_names = [NEXT + name for name in MemoryTensors._fields]

    def forward(
        self, window: list[Tensor], renew: Tensor, shapes: Tensor, memory: list[Tensor]
    ) -> tuple[Tensor, ...]:
        features = self.network.encode(*window)
        return tuple(self.network.step(features, MemoryTensors(*memory), shapes, renew).memory)


def export(network: BimodalSegNet | EgmmNet, classes: tuple[str, ...], path: Path) -> None:
    height, width = network.input_size.shape
    inputs = {
        "image": torch.zeros(1, IMAGE_CHANNELS, height, width),
        "events": torch.zeros(1, EVENT_CHANNELS, height, width),
    }
    deployed: Deployed | DeployedTracker
    free_axes: tuple[object, ...] | None
    if isinstance(network, BimodalSegNet):
        kind, deployed, free_axes = "segnet", Deployed(network).eval(), None
        arguments: tuple[object, ...] = tuple(inputs.values())
    else:
        kind, deployed = "egmm", DeployedTracker(network).eval()
        inputs["voxels"] = torch.zeros(1, VOXEL_BINS, height // VOXEL_STRIDE, width // VOXEL_STRIDE)
        with torch.no_grad():
            memory = network.blank_memory(network.encode(**inputs), _EXAMPLE_OBJECTS)
        window, fields = list(inputs.values()), [tensor.contiguous() for tensor in memory]
        renew, shapes = torch.zeros(1, 2, *memory.previous.shape[2:]), memory.masks.clone()
        arguments = window, renew, shapes, fields
        by_object = {1: torch.export.Dim("objects", min=1)}
        by_field = [by_object if name in PER_OBJECT else {} for name in MemoryTensors._fields]
        free_axes = [{}] * len(window), {}, by_object, by_field
        inputs |= {"renew": renew, "shapes": shapes, **memory._asdict()}
    info = ModelInfo(
        format_version=FORMAT_VERSION,
        kind=kind,
        inputs={
            name: (tensor.size(1), tensor.size(2), tensor.size(3))
            for name, tensor in inputs.items()
        },
        normalisation=NORMALISATION,
        classes=classes,
    )
    program = torch.onnx.export(
        deployed,
        arguments,
        input_names=list(inputs),
        output_names=deployed.output_names,
        dynamic_shapes=free_axes,
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    # The exporter notes each node's source line, and with it the paths of this computer.
    for node in program.model.graph:
        node.metadata_props.clear()
    program.model.metadata_props[METADATA_KEY] = info.model_dump_json()
    if network.trained_on:
        program.model.metadata_props[TRAINED_ON_KEY] = join_digests(network.trained_on)
    with whole_file(path) as partial:
        program.save(partial, external_data=False)
