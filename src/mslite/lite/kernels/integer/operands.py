"""The inputs and attributes of the four products of bytes, and their checks.

The weights' rank tells a convolution from a matrix product, and the output's type tells whether the
sums are requantized or scaled.
"""

from mslite._dtypes import DType
from mslite.ir.operators.byte_layers import MAX_SUM_SHIFT
from mslite.ir.operators.byte_products import GroupedWindow, QuantizedMatMul, ScaledMatMul
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.integer.blocks import element_or, is_byte
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import attributes_of
from mslite.lite.kernels.language.memory import Bytes
from mslite.lite.kernels.scalar.planning import copy_shape, last_size, same_shape, size_between
from mslite.lite.kernels.scalar.window import Geometry, has_valid_window, plan_window
from mslite.lite.kernels.vector.activations import is_activation

WEIGHT, BIAS, RESIDUAL, WEIGHT_ZERO = 1, 2, 3, 4
MULTIPLIER, SHIFT = 5, 6
SCALE, X_ZERO = 5, 6
QuantizedAttributes = attributes_of(QuantizedMatMul)
ScaledAttributes = attributes_of(ScaledMatMul)
_WindowAttributes = attributes_of(GroupedWindow)
_WINDOW_BYTES = _WindowAttributes.size_bytes


@inline
def is_conv(node: Node) -> bool:
    return node.inputs[WEIGHT].rank > 2


@inline
def is_scaled(node: Node) -> bool:
    return node.outputs[0].dtype == DType.FLOAT32


@inline
def ending_attributes(node: Node) -> Bytes:
    return node.attributes + (_WINDOW_BYTES if is_conv(node) else 0)


@inline
def group_count(node: Node) -> int:
    return int(_WindowAttributes(node.attributes).groups) if is_conv(node) else 1


@inline
def depth_of(node: Node) -> int:
    return size_between(node.inputs[WEIGHT], 1, node.inputs[WEIGHT].rank)


@routine
def input_zero(node: Node) -> int:
    if is_scaled(node):
        return element_or(node.inputs[X_ZERO], 0, 0)
    return int(QuantizedAttributes(ending_attributes(node)).x_zero)


@routine
def _is_constant(x: Tensor, dtype: int, channels: int) -> bool:
    """Or omitted. It is one element, or one for each channel."""
    return not x or (bool(x.data) and x.dtype == dtype and (x.size == 1 or x.size == channels))


@inline
def _has_type(x: Tensor, dtype: int) -> bool:
    return not x or x.dtype == dtype


@inline
def _has_weights(node: Node, conv: bool) -> bool:
    x, weight = node.inputs[0], node.inputs[WEIGHT]
    if not weight.data or not is_byte(weight) or node.outputs[0].rank != x.rank:
        return False
    if conv:
        fits = has_valid_window(node) and weight.rank == x.rank and group_count(node) > 0
        fits = fits and weight.shape[0] % group_count(node) == 0
    else:
        fits = weight.rank == 2 and x.rank >= 2
    zero = node.inputs[WEIGHT_ZERO]
    return fits and weight.size > 0 and _is_constant(zero, weight.dtype, weight.shape[0])


@routine
def accepts_quantized(node: Node, conv: bool) -> bool:
    if not (_has_weights(node, conv) and is_byte(node.inputs[0]) and is_byte(node.outputs[0])):
        return False
    for index in BIAS, MULTIPLIER, SHIFT:
        if not _is_constant(node.inputs[index], DType.INT32, node.inputs[WEIGHT].shape[0]):
            return False
    residual, op = node.inputs[RESIDUAL], QuantizedAttributes(ending_attributes(node))
    return not residual or (is_byte(residual) and 0 < op.sum_shift <= MAX_SUM_SHIFT)


@routine
def accepts_scaled(node: Node, conv: bool) -> bool:
    x, zero = node.inputs[0], node.inputs[X_ZERO]
    is_dynamic = x.dtype == DType.FLOAT32 and not conv and not zero
    if not (_has_weights(node, conv) and is_scaled(node) and (is_byte(x) or is_dynamic)):
        return False
    for index in BIAS, RESIDUAL, SCALE:
        if not _has_type(node.inputs[index], DType.FLOAT32):
            return False
    activation = ScaledAttributes(ending_attributes(node)).activation
    return _has_type(zero, x.dtype) and (activation == 0 or is_activation(activation))


@routine
def accepts_quantized_conv(node: Node) -> bool:
    return accepts_quantized(node, True)


@routine
def accepts_quantized_matmul(node: Node) -> bool:
    return accepts_quantized(node, False)


@routine
def accepts_scaled_conv(node: Node) -> bool:
    return accepts_scaled(node, True)


@routine
def accepts_scaled_matmul(node: Node) -> bool:
    return accepts_scaled(node, False)


@routine
def plan_result(node: Node, geometry: Geometry) -> int:
    """Give the output its shape. Only a convolution fills in the geometry."""
    x, weight, y = node.inputs[0], node.inputs[WEIGHT], node.outputs[0]
    if is_conv(node):
        fault = plan_window(node, geometry, weight.shape + 1, False)
        if fault:
            return fault
    else:
        copy_shape(y, x)
    if last_size(x) != last_size(weight) * group_count(node):
        return Fault.CHANNELS if is_conv(node) else Fault.FEATURES
    filters = y.shape[y.rank - 1] = weight.shape[0]
    bias, scale, zero = node.inputs[BIAS], node.inputs[SCALE], node.inputs[X_ZERO]
    if is_scaled(node) and (
        (bias and bias.size != filters)
        or (scale and scale.size != 1 and scale.size != filters)
        or (zero and zero.size != 1)
    ):
        return Fault.MISMATCH
    if node.inputs[RESIDUAL] and not same_shape(node.inputs[RESIDUAL], y):
        return Fault.MISMATCH
    node.overwrites = 1 << RESIDUAL
    node.flops = 2.0 * size_between(y, 0, y.rank - 1) * weight.size
    return Fault.NONE
