"""What follows a product's sum, as ending.cl takes it."""

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Node
from mslite.ir.operator import OPERATORS
from mslite.lite.gpu.lowering.expressions import function_of
from mslite.lite.gpu.lowering.programs import attributes
from mslite.lite.gpu.recording import Recording
from mslite.lite.gpu.source import Terms
from mslite.lite.gpu.tensors import Tensor

_WEIGHTED_SUM = "a_low", "a_high", "a_factor", "b_factor", "b_zero", "sum_shift"


def per_channel(name: str, x: Tensor | None) -> Terms:
    """A tensor with one element, or one for each channel."""
    return {name: x, f"{name.upper()}_STEP": int(bool(x and x.size > 1))}


def float_ending(op: ops.Ending, bias: Tensor | None, residual: Tensor | None) -> Terms:
    function = function_of(OPERATORS[op.activation], DType.FLOAT32) if op.activation else "(a)"
    terms: Terms = {"FLOAT_RESULT": True, "LOW": float(op.low), "HIGH": float(op.high)}
    return terms | per_channel("bias", bias) | {"residual": residual, "ACTIVATION(a)": function}


def ending_of(recording: Recording, node: Node) -> Terms:
    def operand(index: int) -> Tensor | None:
        return recording.optional(node, index)

    if isinstance(op := node.op, ops.Ending):
        return float_ending(op, operand(2), operand(3)) | per_channel("scale", operand(5))
    if isinstance(op, ops.IntegerProduct):
        return per_channel("bias", operand(4)) | {"residual": None}
    terms = attributes(op, *_WEIGHTED_SUM, "zero", "low", "high") | {"REQUANTIZES": True}
    terms |= per_channel("bias", operand(2)) | {"residual": operand(3)}
    return terms | per_channel("scale", operand(5)) | per_channel("shift", operand(6))


NO_ENDING = float_ending(ops.Ending(), None, None)
