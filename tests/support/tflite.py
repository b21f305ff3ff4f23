"""Small TFLite models for tests, and LiteRT to compare with."""

from dataclasses import dataclass, field, replace

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

import mslite
from mslite.lite import Interpreter


@dataclass(eq=False)
class Tensor:
    """An input has its `sample`, and a constant its `data`. `fields` go into the file as given."""

    dtype: str = "float32"
    shape: tuple = ()
    sample: np.ndarray | None = None
    data: np.ndarray | None = None
    grid: tuple | None = None
    name: str = ""
    fields: dict = field(default_factory=dict)


def given(array, grid=None, name="", **fields):
    array = np.asarray(array)
    return Tensor(array.dtype.name, array.shape, array, None, grid, name, fields)


def fixed(array, grid=None, **fields):
    """`grid` is (scales, zero points), and the axis where there are several."""
    array = np.asarray(array)
    return Tensor(array.dtype.name, array.shape, None, array, grid, "", fields)


def like(tensor):
    return replace(tensor, sample=None, data=None, name="", fields={})


def options(kind, **values):
    table = getattr(schema, f"{kind}OptionsT")()
    for name, value in values.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


class Subgraph:
    """`graph(name, *operands)` adds an operator. Arrays and lists of int32 are constants."""

    def __init__(self, inputs=None):
        self.operations, self.inputs, self.outputs = [], inputs, []

    def __call__(self, name, *operands, table=None, out=None):
        def as_tensor(x):
            if x is None or isinstance(x, Tensor):
                return x
            return fixed(np.int32(x) if isinstance(x, int | list) else x)

        operands = list(map(as_tensor, operands))
        out = Tensor() if out is None else out
        self.outputs = out if isinstance(out, list) else [out]
        self.operations.append((name, operands, self.outputs, table))
        return out

    @property
    def tensors(self):
        used = [x for _, operands, results, _ in self.operations for x in operands + results if x]
        return list(dict.fromkeys([*(self.inputs or []), *used, *self.outputs]))

    @property
    def fed(self):
        return self.inputs or [x for x in self.tensors if x.sample is not None]


def single(name, *operands, table=None, out=None):
    graph = Subgraph()
    graph(name, *operands, table=table, out=out)
    return graph


def _filled(kind, **values):
    table = kind()
    vars(table).update(values)
    return table


def _tensor(x, index, buffers):
    table = _filled(schema.TensorT, name=x.name or f"t{index}", shape=list(x.shape), buffer=0)
    table.type = getattr(schema.TensorType, x.dtype.upper())
    if x.data is not None:
        table.buffer = len(buffers)
        buffers.append(_filled(schema.BufferT, data=np.frombuffer(x.data.tobytes(), np.uint8)))
    if x.grid:
        scales, zeros = np.broadcast_arrays(np.ravel(x.grid[0]), np.ravel(x.grid[1]))
        table.quantization = _filled(
            schema.QuantizationParametersT,
            scale=scales.tolist(),
            zeroPoint=zeros.tolist(),
            quantizedDimension=(*x.grid, 0)[2],
        )
    vars(table).update(x.fields)
    return table


def _operator(name, inputs, outputs, table, codes):
    code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    operator = _filled(schema.OperatorT, opcodeIndex=len(codes), inputs=inputs, outputs=outputs)
    codes.append(
        _filled(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=min(code, 127))
    )
    codes[-1].version = 2 if name == "BROADCAST_TO" else 1  # LiteRT has no older one.
    if code == schema.BuiltinOperator.CUSTOM:
        codes[-1].customCode, operator.customOptions = name, list(table or b"")
    elif table:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(table).__name__[:-1])
        operator.builtinOptions = table
    return operator


def _signature(key, index, graph):
    def entries(prefix, tensors):
        places = map(graph.tensors.index, tensors)
        return [
            _filled(schema.TensorMapT, name=f"{prefix}{i}", tensorIndex=place)
            for i, place in enumerate(places)
        ]

    ports = {"inputs": entries("in", graph.fed), "outputs": entries("out", graph.outputs)}
    return _filled(schema.SignatureDefT, signatureKey=key, subgraphIndex=index, **ports)


def tflite_model(*graphs, signatures=()):
    """`signatures` names the first subgraphs. Their ports are in0, in1, ... and out0, ..."""
    model = _filled(schema.ModelT, version=3, buffers=[schema.BufferT()], operatorCodes=[])
    model.subgraphs = []
    for graph in graphs:
        place = {None: -1} | {x: index for index, x in enumerate(graph.tensors)}
        operators = [
            _operator(
                name, [*map(place.get, xs)], [*map(place.get, ys)], table, model.operatorCodes
            )
            for name, xs, ys, table in graph.operations
        ]
        subgraph = _filled(schema.SubGraphT, operators=operators)
        subgraph.tensors = [_tensor(x, place[x], model.buffers) for x in graph.tensors]
        subgraph.inputs = [place[x] for x in graph.fed]
        subgraph.outputs = [place[x] for x in graph.outputs]
        model.subgraphs.append(subgraph)
    model.signatureDefs = [_signature(key, i, graphs[i]) for i, key in enumerate(signatures)]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def run_litert(content, samples, calls=1, delegate=False):
    """The outputs of each call, by LiteRT's own kernels or else by its default delegate."""
    kinds = litert.OpResolverType
    kind = kinds.AUTO if delegate else kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    peer = litert.Interpreter(model_content=content, experimental_op_resolver_type=kind)
    inputs = [port["index"] for port in peer.get_input_details()]
    for index, sample in zip(inputs, samples, strict=True):
        peer.resize_tensor_input(index, sample.shape)
    peer.allocate_tensors()
    for _ in range(calls):
        for index, sample in zip(inputs, samples, strict=True):
            peer.set_tensor(index, sample)
        peer.invoke()
        yield [peer.get_tensor(port["index"]) for port in peer.get_output_details()]


def assert_matches_litert(*graphs, steps=0, calls=1, delegate=False):
    """Integers may differ by `steps`."""
    content, samples = tflite_model(*graphs), [x.sample for x in graphs[0].fed]
    interpreter = Interpreter(mslite.convert(content))
    inputs = {port.name: x for port, x in zip(interpreter.inputs, samples, strict=True)}
    for expected in run_litert(content, samples, calls, delegate):
        for y, exact in zip(interpreter.run(inputs).values(), expected, strict=True):
            assert (y.dtype, y.shape) == (exact.dtype, exact.shape)
            close = {"rtol": 1e-5, "atol": 1e-5} if y.dtype.kind == "f" else {"atol": steps}
            np.testing.assert_allclose(y.astype(float), exact.astype(float), **close)
