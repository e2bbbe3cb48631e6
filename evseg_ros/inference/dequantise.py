"""Turns an int8 model back into float, for a GPU.

CUDA would only imitate the int8 steps, and TensorRT takes none with a zero point.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def dequantise(model: onnx.ModelProto) -> None:
    """In place. The weights keep their rounding, and a float model stays as it is."""
    graph, nodes = model.graph, []
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for node in graph.node:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            nodes.append(node)
            continue
        source, scale, *zero = node.input
        zero_point = constants[zero[0]] if zero else np.zeros(())
        if source in constants:
            axis = next((each.i for each in node.attribute if each.name == "axis"), 1)
            values = constants[source].astype(np.float64)
            shape = [-1 if index == axis else 1 for index in range(values.ndim)]
            if node.op_type == "DequantizeLinear":
                values = (values - zero_point.reshape(shape)) * constants[scale].reshape(shape)
            constants[node.output[0]] = values.astype(np.float32)
        else:
            # The quantiser leaves out a ReLU, where a range that starts at zero does its work.
            clips = node.op_type == "QuantizeLinear" and not zero_point.any()
            kind = "Relu" if clips else "Identity"
            nodes.append(helper.make_node(kind, [source], node.output, node.name))
    used = {name for node in nodes for name in node.input}
    weights = [numpy_helper.from_array(each, n) for n, each in constants.items() if n in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, weights))
