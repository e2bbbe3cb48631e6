"""Writes a network as an ONNX file that describes itself."""

from pathlib import Path

import torch
from torch import Tensor, nn

from evseg_ros.files import whole_file
from evseg_ros.inference.inputs import EVENT_CHANNELS, IMAGE_CHANNELS, NORMALISATION
from evseg_ros.inference.model import FORMAT_VERSION, METADATA_KEY, ModelInfo
from evseg_ros.training.network.heads import to_proposals
from evseg_ros.training.network.segnet import BimodalSegNet

# The oldest that the exporter writes natively; ONNX Runtime reads it from 1.14 on.
_OPSET = 18


class Deployed(nn.Module):
    """The network with the outputs that the runtime reads."""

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


def export(network: BimodalSegNet, classes: tuple[str, ...], path: Path) -> None:
    shape = network.architecture.input_size.shape
    info = ModelInfo(
        format_version=FORMAT_VERSION,
        kind="segnet",
        inputs={"image": (IMAGE_CHANNELS, *shape), "events": (EVENT_CHANNELS, *shape)},
        normalisation=NORMALISATION,
        classes=classes,
    )
    deployed = Deployed(network).eval()
    program = torch.onnx.export(
        deployed,
        tuple(torch.zeros(1, *input_shape) for input_shape in info.inputs.values()),
        input_names=list(info.inputs),
        output_names=deployed.output_names,
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    # The exporter notes each node's source line, and with it the paths of this computer.
    for node in program.model.graph:
        node.metadata_props.clear()
    program.model.metadata_props[METADATA_KEY] = info.model_dump_json()
    with whole_file(path) as partial:
        program.save(partial, external_data=False)
