"""The float16 twins of the products. Only `msl_model_use_float16` chooses them, by their names."""

from dataclasses import replace

from mslite.ir.operators.convolution import Conv
from mslite.ir.operators.linear import MatMul
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.half.gemm import multiply, narrowed_bytes, pack_panels, packed_halves
from mslite.lite.kernels.language.functions import routine
from mslite.lite.kernels.language.kernel import Kernel, Packing
from mslite.lite.kernels.language.memory import Bytes, FloatRows, Floats, UInt16s
from mslite.lite.kernels.scalar.planning import last_size
from mslite.lite.kernels.vector.conv import (
    ConvAttributes,
    Indirect,
    accepts_conv,
    group_matrix,
    plan,
    start_block,
    table_bytes,
)
from mslite.lite.kernels.vector.gemm import new_product
from mslite.lite.kernels.vector.linear import Blocks
from mslite.lite.kernels.vector.matmul import (
    MatMulAttributes,
    accepts_constant,
    depth_and_columns,
    plan_constant,
    start_constant,
)


@routine
def conv_bytes(node: Node) -> int:
    depth, filters = group_matrix(node)
    return 2 * ConvAttributes(node.attributes).groups * packed_halves(depth, filters)


@routine
def pack_conv(node: Node) -> None:
    depth, filters = group_matrix(node)
    for group in range(node.inputs[1].shape[0] // filters):
        weight = Floats(node.inputs[1].data) + group * filters * depth
        panels = UInt16s(node.packed) + group * packed_halves(depth, filters)
        pack_panels(weight, True, depth, filters, panels)


@routine
def plan_conv(node: Node) -> int:
    fault, rows = plan(node), Indirect(node.state).blocks.block_rows
    node.scratch_bytes += narrowed_bytes(rows, group_matrix(node)[0])
    return fault


@routine
def run_conv(node: Node, task: int, scratch: Bytes) -> None:
    conv, product, (depth, filters) = Indirect(node.state), new_product(), group_matrix(node)
    group, column = start_block(node, task, FloatRows(scratch), product)
    first = group * packed_halves(depth, filters) + packed_halves(depth, column)
    narrowed = UInt16s(scratch + table_bytes(conv, conv.blocks.block_rows))
    multiply(product, UInt16s(node.packed) + first, narrowed)


@routine
def matrix_bytes(node: Node) -> int:
    depth, columns = depth_and_columns(node)
    return 2 * packed_halves(depth, columns)


@routine
def pack_matrix(node: Node) -> None:
    transposed = MatMulAttributes(node.attributes).transpose_b != 0
    depth, columns = depth_and_columns(node)
    pack_panels(Floats(node.inputs[1].data), transposed, depth, columns, UInt16s(node.packed))


@routine
def plan_matmul(node: Node) -> int:
    fault = plan_constant(node)
    node.scratch_bytes += narrowed_bytes(Blocks(node.state).block_rows, last_size(node.inputs[0]))
    return fault


@routine
def run_matmul(node: Node, task: int, scratch: Bytes) -> None:
    product = new_product()
    column = start_constant(node, task, FloatRows(scratch), product)
    panels = UInt16s(node.packed) + packed_halves(product.depth, column)
    multiply(product, panels, UInt16s(scratch + 8 * Blocks(node.state).block_rows))


conv_indirect_float16 = Kernel(
    Conv, accepts_conv, plan_conv, run_conv, Indirect, Packing(1, conv_bytes, pack_conv), -9
)
conv_winograd_float16 = replace(conv_indirect_float16)  # Its transforms need more precision.
matmul_packed_float16 = Kernel(
    MatMul,
    accepts_constant,
    plan_matmul,
    run_matmul,
    Blocks,
    Packing(1, matrix_bytes, pack_matrix),
    -9,
)
