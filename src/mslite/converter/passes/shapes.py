"""Shape folding: what remains of shape arithmetic starts from the tensors that bring in a size.

An intermediate tensor whose shape is read cannot be fused away, so nothing may read it.
"""

from mslite.converter.passes.patterns import named, node_of, produced_by
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Value
from mslite.ir.operator import Operator


@rewrite(produced_by(ops.Shape, "x"))
def derive_shape(build: Rewriter, x: Value) -> Value | Declined:
    if build.introduces_size(x):
        return Declined("one of its sizes is known from nothing else")
    return build.sizes(x.shape)


@rewrite(named("y", produced_by(Operator, where=lambda node: node.op.shape_operands)))
def derive_shape_operands(build: Rewriter, y: Value) -> Value | Declined:
    """Layers that compute equal sizes in their own ways come to share one computation."""
    node = node_of(y)
    derived: dict[int, Value | None] = {}
    for index in node.op.shape_operands:
        operand = node.inputs[index]
        if operand.data is None and operand.type.contents and None not in operand.type.contents:
            direct = build.sizes(operand.type.contents)
            if direct is not operand and operand.rank <= 1:
                derived[index] = direct
    return build.amend(y, derived) if derived else Declined("they are direct, or unknown")
