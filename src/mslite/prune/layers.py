"""Reads the parts of a convolution or a dense layer."""

from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value
from mslite.ir.types import Array


def is_layer(node: Node) -> bool:
    """Whether it is a convolution or a dense layer, with constant float32 weights."""
    if not isinstance(node.op, ops.Linear) or node.outputs[0].dtype != DType.FLOAT32:
        return False
    weight = node.operands[1]
    is_plain = not isinstance(node.op, ops.MatMul) or (weight.rank == 2 and not node.op.transpose_a)
    return is_plain and weight.data is not None and weight.data.size > 0


def loses_whole_groups(node: Node) -> bool:
    """Many narrow groups go whole, as in a depthwise layer. A few wide ones all lose alike."""
    depth: Any = node.operands[1].shape[-1]
    return isinstance(node.op, ops.Conv) and node.op.groups > depth


def bias_of(node: Node) -> Value | None:
    return dict(enumerate(node.inputs)).get(2)


def residual_of(node: Node) -> Value | None:
    return dict(enumerate(node.inputs)).get(3)


def filters_of(node: Node) -> Array:
    """A layer's weights as [outputs, *window, inputs]."""
    data: Any = node.operands[1].data
    return np.asarray(data.T if is_by_columns(node) else data)


def is_by_columns(node: Node) -> bool:
    return isinstance(node.op, ops.MatMul) and not node.op.transpose_b
