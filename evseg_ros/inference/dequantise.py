"""Turns an int8 model back into a float model, for a GPU.

CUDA would only emulate the int8 steps, and TensorRT accepts none that has a zero point.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def dequantise(model: onnx.ModelProto) -> None:
    """Removes the quantisation nodes in place.

    The weights keep their rounded values, and a float model stays as it is.
    """
    graph, nodes = model.graph, []
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            nodes.append(node)
            continue
        source, scale, *zero = node.input
        zero_point = constants[zero[0]] if zero else np.zeros(())
        if source in constants:
            axis = next(
                (attribute.i for attribute in node.attribute if attribute.name == "axis"), 1
            )
            values = constants[source].astype(np.float64)
            shape = [-1 if index == axis else 1 for index in range(values.ndim)]
            if node.op_type == "DequantizeLinear":
                values = (values - zero_point.reshape(shape)) * constants[scale].reshape(shape)
            constants[node.output[0]] = values.astype(np.float32)
        else:
            # The quantiser leaves out a ReLU where a range that starts at zero has the same effect,
            # so the ReLU must be put back.
            clips = node.op_type == "QuantizeLinear" and not zero_point.any()
            kind = "Relu" if clips else "Identity"
            nodes.append(helper.make_node(kind, [source], node.output, node.name))
    used = {name for node in nodes for name in node.input}
    weights = [
        numpy_helper.from_array(array, name) for name, array in constants.items() if name in used
    ]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, weights))
