"""The baseline of gpu.py where no peer is installed: the same graph, layer by layer in CuPy."""

import itertools
from pathlib import Path

import cupy
import numpy as np
from peers import find_model, sample_inputs

import mslite
from mslite.ir import operators as ops
from mslite.ir.file.read import read_model
from mslite.ir.operator import OPERATORS
from mslite.lite import Interpreter
from mslite.lite.devices import Backend, Request
from mslite.lite.devices.placement import Placement
from mslite.lite.devices.schedule import Resources, Schedule
from mslite.lite.gpu.lowering.windows import axes_of

erf = cupy.ElementwiseKernel("T x", "T y", "y = erf(x)")
ACTIVATIONS = {
    ops.Gelu: lambda x: x / 2 * (1 + erf(x * 0.5**0.5)),
    ops.Sigmoid: lambda x: 1 / (1 + cupy.exp(-x)),
    ops.Silu: lambda x: x / (1 + cupy.exp(-x)),
}


def pointwise(op, *inputs):
    """Most references call only NumPy functions that hand CuPy's arrays to CuPy."""
    return ACTIVATIONS.get(type(op), op.reference)(*inputs)


def ended(op, y, bias=None, residual=None):
    y = sum((x for x in (bias, residual) if x is not None), y)
    y = y if op.is_affine else y.clip(op.low, op.high)
    return pointwise(OPERATORS[op.activation](), y) if op.activation else y


def taps(op, x, shape, cells, fill):
    axes = axes_of(op, x.shape, shape, cells)
    if any(a.before or a.after for a in axes):
        x = cupy.pad(
            x, [(0, 0), *((a.before, a.after) for a in axes), (0, 0)], constant_values=fill
        )
    for cell in itertools.product(*map(range, cells)):
        starts = ((i * a.dilation, a) for i, a in zip(cell, axes, strict=True))
        yield x[
            :, *(slice(at, at + (a.positions - 1) * a.stride + 1, a.stride) for at, a in starts)
        ]


def softmax(x):
    weights = cupy.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


class CupyBackend(Backend):
    def __init__(self) -> None:
        super().__init__(Request())
        self._weights = {}

    def declines(self, node):
        return None

    def run(self, node, *inputs):
        op, shape = node.op, node.outputs[0].shape
        x, *rest = (self._resident(value, x) for value, x in zip(node.inputs, inputs, strict=True))
        match op:
            case ops.Reshape():
                return x.reshape(shape)
            case ops.Conv():
                seen = cupy.stack(list(taps(op, x, shape, rest[0].shape[1:-1], 0)), -2)
                filters = rest[0].reshape(len(rest[0]), -1).T
                y = (
                    (seen * filters).sum(-2)
                    if op.groups > 1
                    else seen.reshape(-1, len(filters)) @ filters
                )
                return ended(op, y.reshape(shape), *rest[1:])
            case ops.MatMul():
                return ended(op, x @ (rest[0].mT if op.transpose_b else rest[0]), *rest[1:])
            case ops.MaxPool():
                return cupy.stack(list(taps(op, x, shape, op.kernel, -np.inf))).max(0)
            case ops.Reduce(kind=ops.Reduction.MEAN):
                return x.mean(tuple(range(op.start, op.stop)), keepdims=True)
            case ops.LayerNorm():
                spread = cupy.sqrt(x.var(-1, keepdims=True) + op.epsilon)
                return (x - x.mean(-1, keepdims=True)) / spread * rest[0] + rest[1]
            case ops.Attention():
                q, k, v = (
                    y.swapaxes(1, at) for y, at in zip([x, *rest[:2]], op.head_axes, strict=False)
                )
                weights = softmax(sum(rest[2:], q @ k.mT * op.scale))
                return (weights @ v).swapaxes(1, op.head_axes[3])
            case ops.Elementwise():
                return op._run([x, *rest], lambda step, operands: pointwise(step, *operands))[-1]
        return op.reference(x, *rest)

    def _resident(self, value, x):
        if value and value.data is not None and value not in self._weights:
            self._weights[value] = cupy.asarray(x)
        return self._weights.get(value, x)


class CupyPeer:
    def __init__(self, zoo: Path, name: str) -> None:
        path = find_model(zoo, name)
        self.model, given = mslite.convert(path, verify=False), sample_inputs(path)
        on_cpu = Interpreter(self.model)
        self.inputs = {port.name: given[port.name] for port in on_cpu.inputs}
        self.expected = next(iter(on_cpu.run(self.inputs).values()))

    def tune(self) -> None:
        (graph, *_), backend = read_model(self.model._content)[0], CupyBackend()
        self._run = Schedule(Placement(graph, backend), Resources(backend, 1))
        self._given = list(map(cupy.asarray, self.inputs.values()))

    def compile(self) -> None:
        self._run(self._given)

    def calls(self) -> dict:
        def resident() -> None:
            self._run(self._given)
            cupy.cuda.get_current_stream().synchronize()

        def through_host() -> np.ndarray:
            return self._run(list(map(cupy.asarray, self.inputs.values())))[0].get()

        return {"CuPy by layers": (resident, through_host)}
