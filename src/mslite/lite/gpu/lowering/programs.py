"""Operators that compute each element alone. Each gets a generated kernel."""

from collections.abc import Sequence

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Node
from mslite.lite.gpu.drivers.driver import Hardware
from mslite.lite.gpu.lowering.expressions import POWER, computed_as, function_of, truncated
from mslite.lite.gpu.lowering.rules import ARITHMETIC, FLOAT32, lowers
from mslite.lite.gpu.lowering.strides import broadcast, walk
from mslite.lite.gpu.recording import Recording
from mslite.lite.gpu.source import Terms, file
from mslite.lite.gpu.tensors import Tensor


def attributes(op: object, *names: str) -> Terms:
    return {name.upper(): int(getattr(op, name)) for name in names}


def _generate(
    recording: Recording,
    node: Node,
    lines: Sequence[str],
    result: str,
    terms: Terms,
    helpers: str = "",
) -> Tensor:
    """The broadcast inputs are `r0`, `r1` and so on."""
    inputs, y = list(map(recording.__getitem__, node.operands)), recording.like(node.outputs[0])
    strided = [n for n, x in enumerate(inputs) if x.size not in (1, y.size)]
    texts, body = [helpers], ["FUNCTION void element(const Args *p, int i) {"]
    if strided:
        code, steps = walk(y.shape, *(broadcast(inputs[n].shape, len(y.shape)) for n in strided))
        texts, terms = [*texts, code], terms | steps
        body.append(f"int at[{len(strided)}]; walk(p, i, at);")
    for n, x in enumerate(inputs):
        at = f"at[{strided.index(n)}]" if n in strided else "i" if x.size > 1 else "0"
        read = "from_half" if x.dtype == DType.FLOAT16 else ""
        body.append(f"{computed_as(x.dtype)} r{n} = {read}(p->x{n}[{at}]);")
    body += *lines, f"p->y[i] = {'to_half' if y.dtype == DType.FLOAT16 else ''}({result});", "}"
    terms = terms | {f"x{n}": x for n, x in enumerate(inputs)} | {"y": y}
    recording.each("program", [*texts, "\n".join(body)], y.size, terms)
    return y


def _lacks_doubles(node: Node, hardware: Hardware) -> str | None:
    assert isinstance(node.op, ops.Elementwise)
    dtypes = {x.dtype for x in node.operands} | {step.dtype for step in node.op.steps}
    if DType.FLOAT64 in dtypes and not hardware.has_float64:
        return "the device has no float64"
    if dtypes >= {DType.FLOAT64, DType.FLOAT16}:
        return "its GPU kernel would round twice from float64 to float16"
    return None


@lowers(ops.Elementwise, unless=_lacks_doubles)
def _elementwise(recording: Recording, node: Node, op: ops.Elementwise) -> Tensor:
    dtypes, lines = [x.dtype for x in node.operands], []
    macros: Terms = {}
    for function, dtype, operands in op.steps:
        n, registers = len(dtypes), ", ".join(f"r{index}" for index in operands)
        if isinstance(function, ops.Cast) and dtype.is_integer and dtypes[operands[0]].is_float:
            macros[f"STEP{n}(a)"], text = (
                truncated(dtypes[operands[0]], dtype),
                f"STEP{n}({registers})",
            )
        elif isinstance(function, ops.Cast):
            text = f"({registers} != 0)" if dtype == DType.BOOL else registers
        else:
            names = ", ".join("abc"[: len(operands)])
            macros[f"STEP{n}({names})"] = function_of(type(function), dtypes[operands[-1]])
            text = f"STEP{n}({registers})"
        text = f"({computed_as(dtype)}){text}"
        text = f"from_half(to_half({text}))" if dtype == DType.FLOAT16 else text
        lines.append(f"{computed_as(dtype)} r{n} = {text};")
        dtypes.append(dtype)
    return _generate(recording, node, lines, f"r{len(dtypes) - 1}", macros, POWER)


def _has_wide_result(node: Node, hardware: Hardware) -> str | None:
    dtype = node.outputs[0].dtype
    is_narrow = dtype.numpy.itemsize <= 2 if dtype.is_integer else dtype == DType.FLOAT32
    return None if is_narrow else f"its GPU kernel gives no {dtype}"


@lowers(ops.Quantize, dtypes=FLOAT32, unless=_has_wide_result)
def _quantize(recording: Recording, node: Node, op: ops.Quantize) -> Tensor:
    result = "(int)fmin(fmax(rint(r0 / r1) + (float)r2, (float)LOW), (float)HIGH)"
    return _generate(recording, node, [], result, attributes(op, "low", "high"))


@lowers(ops.Dequantize, unless=_has_wide_result)
def _dequantize(recording: Recording, node: Node, op: ops.Dequantize) -> Tensor:
    return _generate(recording, node, [], "((float)r0 - (float)r2) * r1", {})


@lowers(ops.QuantizedAdd)
def _quantized_add(recording: Recording, node: Node, op: ops.QuantizedAdd) -> Tensor:
    total = "int total = (r0 - A_ZERO) * A_FACTOR + (r1 - B_ZERO) * B_FACTOR;"
    result = "clipped(rescaled(total, 1, SUM_SHIFT) + ZERO, LOW, HIGH)"
    return _generate(recording, node, [total], result, attributes(op, *vars(op)), file("rounding"))


@lowers(ops.QuantizedMul)
def _quantized_mul(recording: Recording, node: Node, op: ops.QuantizedMul) -> Tensor:
    result = "clipped(rescaled((r0 - A_ZERO) * (r1 - B_ZERO), r2, SHIFT) + ZERO, LOW, HIGH)"
    return _generate(recording, node, [], result, attributes(op, *vars(op)), file("rounding"))


@lowers(ops.Requantize)
def _requantize(recording: Recording, node: Node, op: ops.Requantize) -> Tensor:
    result = "clipped(rescaled(r0, r1, r2) + r3, LOW, HIGH)"
    return _generate(recording, node, [], result, attributes(op, *vars(op)), file("rounding"))


@lowers(ops.LookUp)
def _look_up(recording: Recording, node: Node, op: ops.LookUp) -> Tensor:
    x, table = (recording[value].as_bits() for value in node.operands)
    y = recording.like(node.outputs[0])
    code = "FUNCTION void element(const Args *p, int i) { p->y[i] = p->table[p->x[i]]; }"
    recording.each("look_up", [code], y.size, {"x": x, "table": table, "y": y.as_bits()})
    return y


def _has_no_key(node: Node, hardware: Hardware) -> str | None:
    if len(node.operands) < 2:
        return "the CPU keeps its sequence of numbers"
    if getattr(node.op, "normal", False) and not hardware.has_float64:
        return "the device has no float64"
    return _has_wide_result(node, hardware)


@lowers(ops.Random, unless=_has_no_key)
def _random(recording: Recording, node: Node, op: ops.Random) -> Tensor:
    y = recording.like(node.outputs[0])
    terms: Terms = {"key": recording[node.operands[1]], "y": y, "NORMAL": op.normal}
    recording.each("random", [file("random")], y.size, terms)
    return y


@lowers(ops.Cumulative, dtypes=ARITHMETIC)
def _cumulative(recording: Recording, node: Node, op: ops.Cumulative) -> Tensor:
    x, y = recording[node.operands[0]], recording.like(node.outputs[0])
    is_wide = x.dtype.is_float and recording.hardware.has_float64
    total = DType.FLOAT64 if is_wide else x.dtype
    terms: Terms = {"x": x, "y": y, "Total": computed_as(total), "FIRST": int(op.product)}
    terms |= {"LENGTH": x.shape[op.axis], "INNER": int(np.prod(x.shape[op.axis + 1 :]))}
    terms |= {"COMBINE(a, b)": function_of(ops.Mul if op.product else ops.Add, total)}
    terms |= attributes(op, "reverse", "exclusive")
    recording.each("cumulative", [file("cumulative")], y.size // x.shape[op.axis], terms)
    return y
