"""A back end behind the C table that can run any node, with the operators' NumPy references."""

import ctypes
import math
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_double, c_int64, c_size_t, c_void_p
from typing import NamedTuple

import numpy as np

from mslite import Error
from mslite._dtypes import DType
from mslite.ir.evaluate import apply_reference
from mslite.ir.operator import OPERATORS, attribute_types
from mslite.lite import _native

_OPERATORS = {op.__name__: op for op in OPERATORS.values()}
_Tensors, _Addresses = POINTER(POINTER(_native.Tensor)), POINTER(c_void_p)


def _struct(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


_Attribute = _struct(
    name=c_char_p, count=c_size_t, integers=POINTER(c_int64), reals=POINTER(c_double)
)
_Node = _struct(
    op=c_char_p,
    name=c_char_p,
    inputs=_Tensors,
    outputs=_Tensors,
    attributes=POINTER(_Attribute),
    **dict.fromkeys(["input_count", "output_count", "attribute_count"], c_size_t),
)
_Graph = _struct(
    nodes=POINTER(POINTER(_Node)),
    tensors=POINTER(_native.Tensor),
    **dict.fromkeys(["node_count", "tensor_count", "input_count", "output_count"], c_size_t),
)
_FUNCTIONS = {
    "declines": CFUNCTYPE(c_void_p, c_void_p, POINTER(_Node)),
    "compile": CFUNCTYPE(c_void_p, c_void_p, POINTER(_Graph), _Addresses),
    "run": CFUNCTYPE(c_void_p, c_void_p, c_void_p, _Addresses, _Addresses),
    "release": CFUNCTYPE(None, c_void_p, c_void_p),
}
_Table = _struct(context=c_void_p, name=c_char_p, **_FUNCTIONS)
_REASON = ctypes.create_string_buffer(b"it is not wanted")


class Compiled(NamedTuple):
    graph: object
    ops: list[str]
    input_shapes: list[tuple[int, ...]]


def _shape_of(tensor):
    return tuple(tensor.shape[: tensor.rank])


def _array(tensor, address):
    dtype, shape = DType(tensor.dtype).numpy, _shape_of(tensor)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address or 0)
    return np.ndarray(shape, dtype, memoryview(memory))


def _operator_of(node):
    op, values = _OPERATORS[node.op.decode()], {}
    for attribute in node.attributes[: node.attribute_count]:
        name = attribute.name.decode()
        numbers = (attribute.integers or attribute.reals)[: attribute.count]
        kind = attribute_types(op)[name]
        values[name] = tuple(numbers) if kind == tuple[int, ...] else kind(*numbers)
    return op(**values)


class NumpyBackend:
    """`takes` gets an operator's name. An exception in a callback fails the test as a warning."""

    def __init__(self, takes):
        self.takes, self.offered, self.compiled, self.released, self.runs = takes, [], [], [], []
        functions = (kind(getattr(self, name)) for name, kind in _FUNCTIONS.items())
        self.table = _Table(None, b"numpy", *functions)

    def declines(self, context, node):
        self.offered.append(node[0].op.decode())
        return None if self.takes(self.offered[-1]) else ctypes.addressof(_REASON)

    def compile(self, context, pointer, compiled):
        graph = pointer[0]
        ops = [node[0].op.decode() for node in graph.nodes[: graph.node_count]]
        shapes = [_shape_of(tensor) for tensor in graph.tensors[: graph.input_count]]
        self.compiled.append(Compiled(graph, ops, shapes))
        compiled[0] = len(self.compiled)

    def run(self, context, compiled, inputs, outputs):
        assert compiled not in self.released
        graph = self.compiled[compiled - 1].graph
        tensors, place = graph.tensors[: graph.tensor_count], ctypes.addressof
        results = tensors[graph.input_count :][: graph.output_count]
        destinations = [_array(tensor, outputs[i]) for i, tensor in enumerate(results)]
        for destination in destinations:  # This spoils any input that an output overlaps.
            destination.reshape(-1).view(np.uint8)[:] = 0xFF
        arrays = {place(t): _array(t, t.data) for t in tensors if t.data}
        arrays |= {
            place(t): _array(t, inputs[i]) for i, t in enumerate(tensors[: graph.input_count])
        }
        for (node,) in (pointer[:1] for pointer in graph.nodes[: graph.node_count]):
            operands = [arrays[place(x[0])] if x else None for x in node.inputs[: node.input_count]]
            (y,), declared = apply_reference(_operator_of(node), operands), node.outputs[0][0]
            assert (y.shape, y.dtype) == (_shape_of(declared), DType(declared.dtype).numpy)
            arrays[place(declared)] = y
        for tensor, destination in zip(results, destinations, strict=True):
            destination[...] = arrays[place(tensor)]
        self.runs.append((inputs[: graph.input_count], outputs[: graph.output_count]))

    def release(self, context, compiled):
        self.released.append(compiled)

    @property
    def options(self):
        return _native.Options(profile=1, backend=ctypes.addressof(self.table))

    @contextmanager
    def opened(self, model):
        library, handle, message = _native.library(), c_void_p(), _native.Message()
        if library.msl_interpreter_open(model._handle, self.options, handle, message):
            raise Error(str(message))
        yield Session(library, handle)
        library.msl_interpreter_close(handle)
        assert sorted(self.released) == [1 + i for i in range(len(self.compiled))]


class Session(NamedTuple):
    library: ctypes.CDLL
    handle: c_void_p

    def _names(self, port_at):
        names = []
        while port := port_at(self.handle, len(names)):
            names.append(port[0].name.decode())
        return names

    def run(self, inputs):
        """The outputs are views, which last until the next run."""
        arrays = [inputs[name] for name in self._names(self.library.msl_input)]
        names, message = self._names(self.library.msl_output), _native.Message()
        given = (_native.Tensor * len(arrays))(
            *((x.ctypes.data, DType.of(x.dtype), x.ndim, x.shape) for x in arrays)
        )
        found = (_native.Tensor * len(names))()
        arguments = given, c_size_t(len(given)), found, c_size_t(len(found)), byref(message)
        if self.library.msl_run(self.handle, *arguments):
            raise Error(str(message))
        return {name: _array(y, y.data) for name, y in zip(names, found, strict=True)}

    def layers(self):
        layers = [_native.Layer()]
        while self.library.msl_profile(self.handle, len(layers) - 1, layers[-1]):
            layers.append(_native.Layer())
        return layers[:-1]

    def arena_bytes(self):
        memory = _native.Memory()
        self.library.msl_memory_use(self.handle, memory)
        return memory.arena_bytes
