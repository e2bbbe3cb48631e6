"""Rewrites parts of an exported graph in forms that compute the same, and are faster in int8."""

from typing import Any

import numpy as np
import onnx
from onnxscript import ir, rewriter

from evseg_ros.arrays import Array
from evseg_ros.offline.training.network.segnet import BimodalSegNet

# The integer kernels read channels in fours, and are far slower on what is left over.
_CHANNEL_GROUP = 4
_MANY_CHANNELS = 64


def rewritten(model: onnx.ModelProto, int8_layers: tuple[str, ...]) -> onnx.ModelProto:
    """Returns the rewritten model. `int8_layers` names the layers to quantise among float ones."""

    def is_ragged(_: Any, weight: Any, **__: Any) -> bool:
        return _is_of(weight, int8_layers) and weight.shape[1] % _CHANNEL_GROUP > 0

    as_one = _side_by_side, _as_one, _are_centred
    # The rules run one after another, because one rule's result can be the next one's pattern.
    for rule in (
        (_weighted_pool, _pool_by_convolution, _is_weighted_pool),
        (_join_after_upsampling, _join_before_upsampling, _is_pointwise),
        (_upsampling, _repeating, _is_nearest),
        as_one,
        as_one,
        (_convolution, _with_whole_groups, is_ragged),
        (_convolution, _as_product, _is_head),
        (_linear_layer, _with_bias_apart, _has_plain_bias),
        (_exported_gelu, _fusable_gelu),
    ):
        model = rewriter.rewrite(model, [rewriter.RewriteRule(*rule)])
    return model


def _is_of(weight: Any, layers: tuple[str, ...]) -> bool:
    return any(layer in weight.name for layer in layers)


def _array(value: Any) -> Array:
    return np.asarray(value.const_value.numpy())


def _constant(op: Any, array: Array, name: str) -> Any:
    """Adds a constant. Its name must start with its layer's, by which the quantiser knows it."""
    return op.initializer(ir.tensor(np.ascontiguousarray(array), name=name))


def _attributes(value: Any) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in value.producer().attributes.items()}


def _weighted_pool(op: Any, x: Any, weight: Any) -> Any:
    return op.Mul(op.AveragePool(x, _outputs=["pooled"]), weight)


def _is_weighted_pool(_: Any, x: Any, weight: Any, pooled: Any) -> bool:
    pool, is_number = _attributes(pooled), weight.const_value and weight.const_value.size == 1
    tiles = pool["kernel_shape"] == pool["strides"] and not any(pool["pads"])
    return bool(is_number and tiles and isinstance(x.shape[1], int))


def _pool_by_convolution(op: Any, x: Any, weight: Any, pooled: Any) -> Any:
    """Replaces pooling, which would run in float and in another layout, by a convolution."""
    tile, channels = _attributes(pooled)["strides"], x.shape[1]
    kernel = np.full((channels, 1, *tile), _array(weight) / np.prod(tile), np.float32)
    return op.Conv(x, _constant(op, kernel, f"{pooled.name}.kernel"), strides=tile, group=channels)


def _join_after_upsampling(
    op: Any, coarse: Any, first: Any, scales: Any, fine: Any, weight: Any, bias: Any
) -> Any:
    larger = op.Resize(op.Conv(coarse, first), None, scales, _outputs=["larger"])
    return op.Conv(op.Concat(larger, fine, axis=1), weight, bias)


def _is_pointwise(_: Any, first: Any, weight: Any, **__: Any) -> bool:
    return all(tuple(kernel.shape[2:]) == (1, 1) for kernel in (first, weight))


def _join_before_upsampling(
    op: Any, coarse: Any, first: Any, scales: Any, fine: Any, weight: Any, bias: Any, larger: Any
) -> Any:
    """Mixes the coarse channels before upsampling, at a quarter of the size.

    The result is the same, because interpolation is linear.
    """
    of_coarse, of_fine = np.split(_array(weight), [first.shape[0]], axis=1)
    both = np.tensordot(of_coarse[..., 0, 0], _array(first), 1)
    mixed = op.Conv(coarse, _constant(op, both, f"{weight.name}.coarse"))
    return op.Add(
        op.Resize(mixed, None, scales, **_attributes(larger)),
        op.Conv(fine, _constant(op, of_fine, f"{weight.name}.fine"), bias),
    )


def _upsampling(op: Any, x: Any, scales: Any) -> Any:
    return op.Resize(x, None, scales, _outputs=["larger"])


def _is_nearest(_: Any, x: Any, larger: Any, **__: Any) -> bool:
    if _attributes(larger)["mode"] != "nearest":
        return False
    return isinstance(x.shape[1], int) and x.shape[1] >= _MANY_CHANNELS


def _repeating(op: Any, x: Any, larger: Any, **_: Any) -> Any:
    """Upsamples by gathering rows and columns.

    With the channels last, as the integer kernels have them, whole pixels are copied at once.
    """
    x = op.Transpose(x, perm=(0, 2, 3, 1))
    for axis in (2, 1):
        count = larger.shape[axis + 1]
        x = op.Gather(x, _constant(op, np.arange(count) // 2, f"{larger.name}.{axis}"), axis=axis)
    return op.Transpose(x, perm=(0, 3, 1, 2))


def _side_by_side(op: Any, x: Any, small: Any, small_bias: Any, large: Any, bias: Any) -> Any:
    return op.Add(
        op.Conv(x, small, small_bias, _outputs=["first"]),
        op.Conv(x, large, bias, _outputs=["second"]),
    )


def _are_centred(_: Any, small: Any, large: Any, first: Any, second: Any, **__: Any) -> bool:
    return small.shape[2] <= large.shape[2] and all(
        set(_attributes(result)["pads"]) == {(weight.shape[2] - 1) / 2}
        and set(_attributes(result)["dilations"]) == {1}
        for weight, result in ((small, first), (large, second))
    )


def _as_one(
    op: Any, x: Any, small: Any, small_bias: Any, large: Any, bias: Any, second: Any, **_: Any
) -> Any:
    rim = (large.shape[2] - small.shape[2]) // 2
    weight = _array(large) + np.pad(_array(small), [(0, 0)] * 2 + [(rim, rim)] * 2)
    return op.Conv(
        x,
        _constant(op, weight, f"{large.name}.sum"),
        _constant(op, _array(bias) + _array(small_bias), f"{bias.name}.sum"),
        **_attributes(second),
    )


def _convolution(op: Any, x: Any, weight: Any) -> Any:
    return op.Conv(x, weight, _allow_other_inputs=True, _outputs=["result"])


def _with_whole_groups(op: Any, x: Any, weight: Any, result: Any) -> Any:
    """Pads the input to whole groups by repeating channels, and gives the repeats no weight."""
    channels = weight.shape[1]
    spare = -channels % _CHANNEL_GROUP
    order = _constant(op, np.arange(channels + spare) % channels, f"{weight.name}.order")
    filled = np.pad(_array(weight), [(0, 0), (0, spare), (0, 0), (0, 0)])
    return op.Conv(
        op.Gather(x, order, axis=1),
        _constant(op, filled, f"{weight.name}.filled"),
        *result.producer().inputs[2:],
        **_attributes(result),
    )


def _is_head(_: Any, weight: Any, **__: Any) -> bool:
    return _is_of(weight, BimodalSegNet.output_layers)


def _as_product(op: Any, x: Any, weight: Any, result: Any) -> Any:
    """Replaces a float 1x1 convolution, which would first put its input into a third layout."""
    bias = _array(result.producer().inputs[2])
    flat = _constant(op, np.array([-1, weight.shape[1]]), f"{result.name}.flat")
    product = op.Gemm(
        _constant(op, _array(weight)[..., 0, 0], f"{weight.name}.matrix"),
        op.Reshape(op.Transpose(x, perm=(0, 2, 3, 1)), flat),
        _constant(op, bias[:, None], f"{weight.name}.bias"),
        transB=1,
    )
    return op.Reshape(product, _constant(op, np.array(list(result.shape)), f"{result.name}.shape"))


def _linear_layer(op: Any, x: Any, weight: Any, bias: Any) -> Any:
    return op.Add(op.MatMul(x, weight), bias)


def _has_plain_bias(_: Any, bias: Any, **__: Any) -> bool:
    return bias.const_value is not None and len(bias.shape) == 1


def _with_bias_apart(op: Any, x: Any, weight: Any, bias: Any) -> Any:
    """Gives the bias three axes.

    ONNX Runtime would fuse a bias of one axis with the product, and then run both in float.
    """
    return op.Add(op.MatMul(x, weight), _constant(op, _array(bias)[None, None], f"{bias.name}.row"))


def _exported_gelu(op: Any, x: Any, root: Any, one: Any, half: Any) -> Any:
    return op.Mul(x, op.Mul(half, op.Add(op.Erf(op.Div(x, root)), one)))


def _fusable_gelu(op: Any, x: Any, root: Any, one: Any, half: Any) -> Any:
    """Writes GELU in the order that ONNX Runtime recognises and fuses into one pass."""
    return op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, root)), one)), half)
