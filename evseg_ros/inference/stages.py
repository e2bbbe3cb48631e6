"""Cuts a network into stages that run one after another, so that no window bears all its cost."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx.utils import Extractor

from evseg_ros.arrays import Array

# ONNX Runtime fuses these with a neighbour, which it can do only within one stage.
_JOINS_PRODUCER = ("QuantizeLinear", "Relu")
_JOINS_CONSUMERS = "DequantizeLinear"
# Writing a value takes about as long as this many multiplications.
_VALUE_COST = 20


def cut_into_stages(model: onnx.ModelProto, shares: Sequence[float]) -> list[bytes]:
    """Models with about these shares of the work. Each reads inputs and earlier stages' outputs."""
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    sources = {n.output[0]: n.input[0] for n in graph.node if n.op_type == _JOINS_CONSUMERS}
    nodes = [each for each in graph.node if each.op_type != _JOINS_CONSUMERS]
    costs = _costs(graph, nodes, sources)
    done = (np.cumsum(costs) - costs / 2) / costs.sum()
    by_cost = np.searchsorted(np.cumsum(shares)[:-1], done).tolist()

    made_in = {each.name: -1 for each in graph.input}
    reads: list[set[str]] = [set() for _ in shares]
    for node, stage in zip(nodes, by_cost, strict=True):
        names = [name for each in node.input if (name := sources.get(each, each)) in made_in]
        if node.op_type in _JOINS_PRODUCER and names:
            stage = max(0, *(made_in[name] for name in names))
        if names:
            reads[stage].update(name for name in names if made_in[name] < stage)
            made_in |= dict.fromkeys(node.output, stage)

    results = [each.name for each in graph.output]
    extractor, stages = Extractor(model), []
    for stage, inputs in enumerate(reads):
        wanted = set(results).union(*reads[stage + 1 :])
        outputs = [name for name in wanted if made_in.get(sources.get(name, name)) == stage]
        if outputs:
            part = extractor.extract_model(sorted(inputs), sorted(outputs))
            stages.append(part.SerializeToString())
    return stages


def _costs(graph: onnx.GraphProto, nodes: list[onnx.NodeProto], sources: dict[str, str]) -> Array:
    sizes = {
        each.name: np.prod([axis.dim_value for axis in each.type.tensor_type.shape.dim])
        for each in (*graph.value_info, *graph.output)
    }
    kernel_sizes = {each.name: np.prod(each.dims[1:]) for each in graph.initializer}
    costs = np.zeros(len(nodes))
    for index, node in enumerate(nodes):
        if node.op_type == "Conv":
            kernel = sources.get(node.input[1], node.input[1])
            costs[index] = sizes[node.output[0]] * (_VALUE_COST + kernel_sizes[kernel])
    return costs
