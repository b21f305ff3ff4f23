"""Weights that stay compressed on the device."""

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value
from mslite.ir.types import Array
from mslite.lite.gpu.lowering.rules import lowers
from mslite.lite.gpu.recording import Recording
from mslite.lite.gpu.source import Terms, file
from mslite.lite.gpu.tensors import Tensor

_EXPAND = """FUNCTION void element(const Args *p, int i) {
  int row = OVER_DEPTH(i);
  p->y[i] = widened(p, row, i - row * DEPTH);
}"""


def compressed(recording: Recording, value: Value) -> Terms | None:
    """The terms that widen.cl reads `value` by, if it is stored so."""
    node = value.producer
    if not (node and isinstance(op := node.op, ops.Widen)):
        return None
    words, scales, zeros = (recording.optional(node, index) for index in range(3))
    assert words
    return _terms(words, op.bits, scales, zeros) | {
        "WEIGHT_GROUP": op.group or op.depth,
        "WEIGHT_GROUPS": op.groups,
    }


def halves(words: Tensor) -> Terms:
    """The same for what `as_halves` has packed."""
    return _terms(words, 16, None, None)


def as_halves(rows: Array) -> Array:
    with np.errstate(over="ignore"):
        return ops.pack_fields(rows.reshape(len(rows), -1).astype(np.float16), 16)


def _terms(words: Tensor, bits: int, scales: Tensor | None, zeros: Tensor | None) -> Terms:
    terms: Terms = {"words": words, "BITS": str(bits), "ROW_WORDS": words.shape[1]}
    for name, factors in ("scales", scales), ("zeros", zeros):
        is_half = factors and factors.dtype == DType.FLOAT16
        terms |= {name: factors, f"FLOAT_OF_{name.upper()}": "from_half" if is_half else ""}
    return terms


@lowers(ops.Widen)
def _widen(recording: Recording, node: Node, op: ops.Widen) -> None:
    def expand() -> Tensor:
        y, terms = recording.like(node.outputs[0]), compressed(recording, node.outputs[0]) or {}
        terms |= {"y": y, "DEPTH": op.depth}
        recording.each("widen", [file("widen"), _EXPAND], y.size, terms)
        return y

    recording.postponed[node.outputs[0]] = expand
