"""Quantises an exported model's convolutions to int8."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from evseg_ros.arrays import Array
from evseg_ros.files import whole_file
from evseg_ros.inference.model import Model
from evseg_ros.offline.training.batches import Batches
from evseg_ros.offline.training.clip_batches import ClipBatches
from evseg_ros.offline.training.network.egmm import EgmmNet
from evseg_ros.offline.training.network.trunk import Trunk
from evseg_ros.offline.training.rewrites import rewritten
from evseg_ros.tracking.memory import TrackerMemory

_CALIBRATION_SAMPLES = 128
_CALIBRATION_CLIPS = 40
_QUANTISED_KINDS = ["Conv", "Relu", "Add", "Concat", "Resize", "Gather"]
INT8 = {
    "per_channel": True,
    # Weights of 7 bits cannot overflow on CPUs without VNNI.
    "reduce_range": True,
    "activation_type": quantization.QuantType.QUInt8,
    "weight_type": quantization.QuantType.QInt8,
}


class Samples:
    """Calibration inputs, in the form that ONNX Runtime's quantiser reads."""

    def __init__(self, inputs: Iterable[dict[str, Array]]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._inputs, None)


def quantise(source: Path, destination: Path, network: Trunk, folders: list[Path]) -> None:
    """Quantises the network's float export, `source`, calibrating on these folders' pictures."""
    model = rewritten(onnx.load(source), network.int8_layers)
    is_tracker = isinstance(network, EgmmNet)
    samples = (
        _tracker_samples(source, folders) if is_tracker else _segmenter_samples(network, folders)
    )
    kinds, kept = _QUANTISED_KINDS, _kept_in_float(model.graph, network)
    if network.architecture.vit_width:
        kinds, kept = [*kinds, "MatMul"], kept + _float_around_linear_layers(model.graph)
    with whole_file(destination) as partial:
        quantization.quantize_static(
            model,
            partial,
            Samples(samples),
            op_types_to_quantize=kinds,
            nodes_to_exclude=kept,
            extra_options={
                "ForceQuantizeNoInputCheck": True,
                "OpTypesToExcludeOutputQuantization": ["MatMul"],
            },
            **INT8,
        )


def _segmenter_samples(network: Trunk, folders: list[Path]) -> Iterator[dict[str, Array]]:
    batches = Batches(folders, network.input_size, batch_size=1, classes=0, seed=(0,))
    for batch in islice(batches, _CALIBRATION_SAMPLES):
        yield {name: batch[name].numpy() for name in ("image", "events")}


def _tracker_samples(source: Path, folders: list[Path]) -> Iterator[dict[str, Array]]:
    """Yields the tracker's inputs. A window's memory comes from tracking the windows before it."""
    model = Model(source, "egmm")
    memory = TrackerMemory(model)
    batches = ClipBatches(
        folders, model.input_size, batch_size=_CALIBRATION_CLIPS, seed=(0,), clips_per_sequence=(1,)
    )
    batch = next(iter(batches))
    for clip, masks in enumerate(batch["masks"].numpy()):
        memory.clear()
        for index in range(len(masks)):
            window = {n: batch[n][clip, index].numpy() for n in ("image", "events", "voxels")}
            if index % 2:
                yield {
                    name: (value[None] if isinstance(value, np.ndarray) else value.numpy()).copy()
                    for name, value in memory.inputs(window).items()
                }
            memory.advance(window)
            if index == 0:
                for object_id, mask in enumerate(masks[0], start=1):
                    memory.draw(object_id, mask)
                memory.take_as_reference(except_for=[])


def _kept_in_float(graph: onnx.GraphProto, network: Trunk) -> list[str]:
    """Returns the names of the nodes that are not quantised.

    They include the first layers, which have too few channels to gain speed.
    """
    inputs = {"image", "events"}
    kept: list[str] = []
    float_tensors = {value.name for value in graph.input} - inputs
    varying = float_tensors | inputs
    lone_outputs: set[str] = set()
    for node in graph.node:
        if not varying.intersection(node.input):
            # ONNX Runtime folds a constant in advance only if it is not quantised.
            kept.append(node.name)
            continue
        varying.update(node.output)
        if _uses(node, network.float_layers) or float_tensors.intersection(node.input):
            float_tensors.update(node.output)
            if _uses(node, network.int8_layers):
                lone_outputs.update(node.output)
            elif node.op_type != "Relu" or node.input[0] not in lone_outputs:
                kept.append(node.name)
        elif inputs.intersection(node.input):
            kept.append(node.name)
    return kept


def _float_around_linear_layers(graph: onnx.GraphProto) -> list[str]:
    """Returns the names of the ViT's nodes other than its linear layers, which stay in float.

    The ViT's tokens have outliers that int8 cannot hold. The matrix products of attention stay in
    float as well, here and in the trunk.
    """
    weights = {tensor.name for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}

    def nodes_before(layer: str) -> set[str]:
        names = [next(node for node in graph.node if _uses(node, (layer,))).input[0]]
        found = set()
        while names:
            if (node := makers.get(names.pop())) and node.name not in found:
                found.add(node.name)
                names.extend(node.input)
        return found

    in_vit = nodes_before("vit.neck") - nodes_before("vit.hints")
    return [
        node.name
        for node in graph.node
        if (node.input[1] not in weights if node.op_type == "MatMul" else node.name in in_vit)
    ]


def _uses(node: onnx.NodeProto, layers: tuple[str, ...]) -> bool:
    return any(layer in name for name in node.input for layer in layers)
