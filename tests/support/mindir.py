"""Small MindIR files, laid out as MindSpore 2 writes them."""

import numpy as np

from mslite.converter.mindir.messages import Model

# The field of the format's version, then the producer's name.
HEADER = b"\n\x031.1\x12\x04test"
MONAD = object()
_TYPES = {"float32": 1, "int32": 6, "int64": 7, "bool": 9, "float16": 10, "bfloat16": 16}


class Name(bytes):
    """Refers to a tensor or a graph, where anything else is a constant."""


class Writer:
    """Adds nodes to one graph: `net("ReLU", net.input("x", [2, 3]))`."""

    def __init__(self, model=None, name="net"):
        self.model = model or Model()
        self.graph = self.model.functions.add() if model else self.model.graph
        self.name = self.graph.name = Name(name.encode())

    def input(self, name, shape=(), dtype="float32"):
        port = self.graph.input.add(name=self.name + b":" + name.encode())
        port.tensor.add(dims=shape, data_type=_TYPES[str(dtype)])
        return Name(port.name)

    def weight(self, array):
        stored = self.graph.parameter.add(name=b"net:w%d" % len(self.graph.parameter))
        _store(stored, array)
        return self("Load", Name(stored.name), MONAD)

    def __call__(self, op_type, *inputs, declared=None, **attributes):
        """`op_type` is a primitive, or the `Name` to call. `declared` is like the result."""
        target = op_type
        if not isinstance(op_type, Name):
            target = b"%s:%d" % (op_type.encode(), len(self.model.primitives))
            primitive = self.model.primitives.add(name=target, op_type=op_type.encode())
            for name, value in attributes.items():
                _set(primitive.attribute.add(name=name.encode()), value)
        node = self._node(b"REF::" + target, [self._operand(x) for x in inputs])
        node.domain = b"Default/" + target
        if declared is not None:
            _declare(node.attribute.add(name=b"shape"), declared)
        return Name(node.name)

    def returns(self, result, dtype=None):
        """The whole file's content."""
        port = self.graph.output.add(name=result)
        if dtype:
            port.tensor.add(data_type=_TYPES[dtype])
        return self.content()

    def content(self):
        return HEADER + self.model.SerializeToString()

    def _node(self, op_type, inputs):
        name = b"%s:%d" % (self.name, len(self.graph.node))
        return self.graph.node.add(op_type=op_type, input=inputs, output=[name], name=name)

    def _operand(self, x):
        if isinstance(x, Name):
            return x
        node = self._node(b"Constant", [])
        _set(node.attribute.add(name=b"value"), x)
        return node.name


def _store(tensor, array):
    tensor.dims[:], tensor.data_type = array.shape, _TYPES[array.dtype.name]
    tensor.raw_data = array.tobytes()


def _declare(attribute, like):
    if isinstance(like, tuple):
        attribute.type = 20
        for element in like:
            _declare(attribute.values.add(), element)
    else:
        attribute.type = 19
        attribute.tensors.add(dims=like.shape, data_type=_TYPES[like.dtype.name])


def _set(attribute, value):
    if isinstance(value, tuple):
        attribute.type = 20
        for element in value:
            _set(attribute.values.add(), element)
    elif isinstance(value, np.ndarray | np.generic):
        attribute.type = 19
        _store(attribute.tensors.add(), value)
    elif isinstance(value, int):
        attribute.type, attribute.i = 9 if isinstance(value, bool) else 7, int(value)
    elif isinstance(value, float):
        attribute.type, attribute.f = 1, value
    elif isinstance(value, str):
        attribute.type, attribute.s = 8, value.encode()
    else:
        attribute.type = 23 if value is MONAD else 25


def small_network():
    """A convolution, a normalization, pooling and a dense layer, on [batch, 2, 6, 6]."""
    net, random = Writer(), np.random.default_rng(0)

    def weight(*shape):
        return net.weight(random.uniform(0.5, 1, shape).astype(np.float32))

    x = net.input("x", [-1, 2, 6, 6])
    x = net("Conv2D", x, weight(3, 2, 3, 3), pad_mode="same", stride=(1, 1, 1, 1), format="NCHW")
    x = net("BatchNorm", x, *(weight(3) for _ in range(4)), False, 1e-5, 0.1, 0)
    x = net("ReLU6", net("TupleGetItem", x, 0))
    x = net("MaxPool", x, kernel_size=(1, 1, 2, 2), strides=(1, 1, 2, 2), pad_mode="VALID")
    x = net("ReduceMean", x, (2, 3), False)
    x = net("BiasAdd", net("MatMul", x, weight(4, 3), False, True), weight(4), 0)
    return net.returns(net("Depend", x, net("UpdateState", MONAD, x)))
