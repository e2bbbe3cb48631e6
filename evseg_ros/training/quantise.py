"""Turns an exported model's convolutions into int8."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import onnx
from onnxruntime import quantization

from evseg_ros.arrays import Array
from evseg_ros.files import whole_file
from evseg_ros.sensor.data import Size
from evseg_ros.training.batches import Batches
from evseg_ros.training.network.segnet import OUTPUT_LAYERS

_CALIBRATION_SAMPLES = 128


class _Calibration:
    def __init__(self, inputs: Iterable[dict[str, Array]]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._inputs, None)


def quantise(source: Path, destination: Path, size: Size, folders: list[Path]) -> None:
    """Measures the activations' ranges on samples filmed from the pictures in `folders`."""
    batches = islice(
        Batches(folders, size, batch_size=1, classes=0, seed=(0,)), _CALIBRATION_SAMPLES
    )
    model = onnx.load(source)
    names = [each.name for each in model.graph.input]
    with whole_file(destination) as partial:
        quantization.quantize_static(
            source,
            partial,
            _Calibration({name: batch[name].numpy() for name in names} for batch in batches),
            op_types_to_quantize=["Conv", "Relu", "Add", "Concat", "Resize"],
            nodes_to_exclude=_kept_in_float(model.graph),
            per_channel=True,
            # 7-bit weights cannot overflow on CPUs without VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )


def _kept_in_float(graph: onnx.GraphProto) -> list[str]:
    """The heads' outputs need the precision, and the first layers are too thin to gain speed."""
    inputs = {each.name for each in graph.input}
    kept: list[str] = []
    float_tensors: set[str] = set()
    for node in graph.node:
        is_output_layer = any(layer in name for name in node.input for layer in OUTPUT_LAYERS)
        if is_output_layer or float_tensors.intersection(node.input):
            float_tensors.update(node.output)
            kept.append(node.name)
        elif inputs.intersection(node.input):
            kept.append(node.name)
    return kept
