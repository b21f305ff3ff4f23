"""Compressed weights whose file lies about them are refused, and never read out of bounds."""

from dataclasses import replace

import numpy as np
import pytest
from kernels.arrays import ints, narrow, sparse
from kernels.windows import window
from support.models import native_model, normal

import mslite
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Port
from mslite.ir.types import TensorType
from mslite.lite import Interpreter

READERS = {
    "product": (ops.MatMul(transpose_b=True), (40, 64), normal(60, 64)),
    "convolution": (ops.Conv(**window(1)), (40, 2, 32), normal(1, 60, 32)),
    "table": (ops.Gather(axis=0), (40, 64), ints(39)),
}
ATTRIBUTES = [
    {"shape": x} for x in [(), (40,), (41, 64), (40, 97), (-40, -64), (40, 2**31 - 1, 64)]
]
WIDEN_ATTRIBUTES = [{"bits": n} for n in (0, 3, 8, 32)] + [{"group": n} for n in (-32, 0, 16, 40)]
CHANGES = [lambda x: x[:-1], lambda x: x[..., :-1], lambda x: x[None], lambda x: x.astype("u1")]


def forged(reader, stored, attributes, slot=0, change=lambda x: x):
    op, _, x = READERS[reader]
    build = Builder()
    operands = [build.input("x", TensorType.of(x)), weights := stored.emit(build)]
    graph = build.finish([Port("y", build(op, *operands[:: -1 if reader == "table" else 1]))])
    node = weights.producer
    changed = build.constant(np.ascontiguousarray(change(node.inputs[slot].data)))
    node.op = replace(node.op, **attributes)
    node.inputs = (*node.inputs[:slot], changed, *node.inputs[slot + 1 :])
    return Interpreter(native_model(graph), 1).run({"x": x})


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("kept", [None, 0.03, 0.9])
def test_a_lie_is_refused(reader, kept):
    shape = READERS[reader][1]
    stored = sparse(*shape, kept=kept, dtype=np.int8) if kept else narrow(*shape, bits=4, group=32)
    assert np.isfinite(forged(reader, stored, {})["y"]).all()
    for attributes in ATTRIBUTES + WIDEN_ATTRIBUTES * (not kept):
        with pytest.raises(mslite.Error):
            forged(reader, stored, attributes)
    for slot, at in np.ndindex(3, len(CHANGES)):
        with pytest.raises(mslite.Error):
            forged(reader, stored, {}, slot, CHANGES[at])
    if kept:
        with pytest.raises(mslite.Error):
            forged(reader, stored, {}, 0, np.invert)
