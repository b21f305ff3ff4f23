"""The arena is about as small as it can be, and the memory limit holds."""

import numpy as np
import pytest
from support.models import normal, onnx_model

import mslite
from mslite.ir import operators as ops
from mslite.ir.evaluate import evaluate
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter


class Network:
    """Writes ONNX text a layer at a time."""

    def __init__(self):
        self.lines, self.weights = [], {}

    def __call__(self, op, *operands):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.lines.append(f"t{len(self.lines)} = {op}({', '.join(names)})")
        return f"t{len(self.lines) - 1}"

    def constant(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = array
        return name

    def conv(self, x, channels, filters, size, stride=1, groups=1):
        window = f"strides = {[stride] * 2}, pads = {[size // 2] * 4}, group = {groups}"
        weight = normal(filters, channels // groups, size, size)
        return self(f"Conv<{window}>", x, weight / weight[0].size ** 0.5, normal(filters))

    def dense(self, x, width, units):
        return self("Add", self("MatMul", x, normal(width, units) / width**0.5), normal(units))

    def convert(self, shape, y):
        text = f"(float{list(shape)} x) => (y) {{ {' '.join(self.lines)} y = Identity({y}) }}"
        model = mslite.convert(onnx_model(text, **self.weights), verify=False)
        return model, normal(*shape)


def residual_cnn():
    net, channels = Network(), 64
    x = net("Relu", net.conv("x", 3, channels, 7, stride=2))
    x = net("MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>", x)
    for width, stride in (64, 1), (64, 1), (128, 2), (128, 1), (256, 2):
        y = net("Relu", net.conv(x, channels, width, 1))
        y = net("Relu", net.conv(y, width, width, 3, stride))
        if channels != 4 * width:
            x = net.conv(x, channels, 4 * width, 1, stride)
        x, channels = net("Relu", net("Add", net.conv(y, width, 4 * width, 1), x)), 4 * width
    features = net("Flatten", net("GlobalAveragePool", x))
    return net.convert((1, 3, 224, 224), net.dense(features, channels, 100))


def inverted_bottlenecks():
    net, channels = Network(), 16

    def relu6(x):
        return net("Clip", x, np.float32(0), np.float32(6))

    x = relu6(net.conv("x", 3, channels, 3, stride=2))
    for filters, stride in (24, 2), (24, 1), (32, 2), (32, 1), (64, 2), (64, 1), (96, 1):
        wide = 6 * channels
        y = relu6(net.conv(x, channels, wide, 1))
        y = net.conv(relu6(net.conv(y, wide, wide, 3, stride, groups=wide)), wide, filters, 1)
        x, channels = net("Add", x, y) if filters == channels else y, filters
    return net.convert((1, 3, 224, 224), net("GlobalAveragePool", x))


def transformer(tokens=128, width=384, heads=6):
    net, x = Network(), "x"

    def split(x, order):
        y = net("Reshape", net.dense(x, width, width), np.int64([1, tokens, heads, -1]))
        return net(f"Transpose<perm = {order}>", y)

    def add_and_normalize(x, y):
        return net("LayerNormalization", net("Add", x, y), normal(width), normal(width, seed=1))

    for _ in range(3):
        scores = net("MatMul", split(x, [0, 2, 1, 3]), split(x, [0, 2, 3, 1]))
        shares = net("Softmax", net("Mul", scores, np.float32((width / heads) ** -0.5)))
        y = net("Transpose<perm = [0, 2, 1, 3]>", net("MatMul", shares, split(x, [0, 2, 1, 3])))
        y = net("Reshape", y, np.int64([1, tokens, width]))
        x = add_and_normalize(x, net.dense(y, width, width))
        y = net("Relu", net.dense(x, width, 4 * width))
        x = add_and_normalize(x, net.dense(y, 4 * width, width))
    return net.convert((1, tokens, width), x)


def peak_live_bytes(graph, inputs):
    """The most bytes of computed tensors that any one node sees alive."""
    sizes, owners, born, dies = {}, {}, {}, {}

    def measure(node, value, array):
        sizes[value] = array.nbytes
        return array

    evaluate(graph, inputs, measure)
    for step, node in enumerate(graph.nodes):
        if isinstance(node.op, ops.Reshape):
            owners[node.outputs[0]] = owners.get(node.inputs[0], node.inputs[0])
        else:
            born |= dict.fromkeys(node.outputs, step)
        dies |= {owners.get(value, value): step for value in (*node.operands, *node.outputs)}
    dies |= {owners.get(port.value, port.value): len(graph.nodes) for port in graph.outputs}
    return max(
        sum(sizes[value] for value in born if born[value] <= step <= dies[value])
        for step in range(len(graph.nodes))
    )


@pytest.mark.parametrize("network", [residual_cnn, inverted_bottlenecks, transformer])
def test_the_arena_is_within_a_tenth_of_the_live_tensors(network):
    model, x = network()
    (graph,), _ = read_model(np.frombuffer(bytes(model), np.uint8))
    peak = peak_live_bytes(graph, [x])
    (expected,) = evaluate(graph, [x])
    for threads in 1, 2:
        interpreter = Interpreter(model, threads)
        y = interpreter.run({"x": x})["y"]
        assert interpreter.memory.arena_bytes <= 1.1 * peak
        # An arena is small in vain if its tensors overlap.
        np.testing.assert_allclose(y, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.fixture(scope="module")
def dynamic():
    text = """(float[n, 16] x) => (float[n, 16] y) {
        a = MatMul(x, w)  b = Softmax(a)  c = MatMul(b, w)  y = Add(a, c)
    }"""
    return mslite.convert(onnx_model(text, w=normal(16, 16)))


@pytest.fixture(scope="module")
def growing():
    """Stacks a row `trips` times. The Softmax sizes the arena independently of the stack."""
    text = """(int64 trips, float[1] row, float[n] x) => (float[t, 1] rows, float[1] total) {
        shares = Softmax(x)
        total = ReduceSum(shares)
        rows = Loop(trips, "") <body = body (int64 i, bool going) => (bool on, float[1] out) {
            on = Identity(going)
            out = Neg(row)
        }>
    }"""
    return mslite.convert(onnx_model(text))


@pytest.mark.parametrize("threads", [1, 2])
def test_the_limit_fails_below_the_plan_and_works_from_there(dynamic, threads):
    inputs = {"x": normal(200, 16)}
    free = Interpreter(dynamic, threads)
    expected, planned = free.run(inputs), free.memory.total_bytes
    for limit in *range(1, planned, 257), planned - 1:
        interpreter = Interpreter(dynamic, threads, memory_limit=limit)
        for _ in range(2):
            with pytest.raises(mslite.Error, match=f"the memory limit is {limit}\n"):
                interpreter.run(inputs)
        assert interpreter.memory.total_bytes <= limit
    for limit in planned, planned + 1, planned + 64, 2 * planned, 2**70:
        interpreter = Interpreter(dynamic, threads, memory_limit=limit)
        np.testing.assert_equal(interpreter.run(inputs), expected)
        assert interpreter.memory.total_bytes == planned


def test_a_refused_shape_costs_no_memory_afterwards(dynamic):
    inputs = {"x": normal(20, 16)}
    free = Interpreter(dynamic, 1)
    expected = free.run(inputs)
    interpreter = Interpreter(dynamic, 1, memory_limit=free.memory.total_bytes)
    huge = normal(100_000, 16)
    for _ in range(2):
        np.testing.assert_equal(interpreter.run(inputs), expected)
        with pytest.raises(mslite.Error, match="memory limit"):
            interpreter.run({"x": huge})


def test_prepare_allocates_all_that_runs_need(dynamic):
    interpreter = Interpreter(dynamic)
    interpreter.prepare({"x": normal(50, 16)})
    prepared = interpreter.memory
    assert 0 < prepared.arena_bytes <= prepared.total_bytes
    assert not prepared.can_grow
    for rows in 50, 3, 50:
        interpreter.run({"x": normal(rows, 16)})
        assert interpreter.memory == prepared


def test_a_growing_loop_stops_at_the_limit(growing):
    # A million rows: copying the stack for each of them would take minutes.
    limit = 4 << 20
    interpreter = Interpreter(growing, 1, memory_limit=limit)
    assert interpreter.memory.can_grow
    with pytest.raises(mslite.Error, match=f"the memory limit is {limit}"):
        interpreter.run({"trips": 2**62, "row": [2], "x": [0]})
    assert interpreter.memory.total_bytes <= limit
    trips = limit // 4 - 1000
    rows = interpreter.run({"trips": trips, "row": [2], "x": [0]})["rows"]
    np.testing.assert_array_equal(rows, np.full((trips, 1), -2, np.float32), strict=True)


def test_earlier_runs_do_not_use_up_the_limit(growing):
    interpreter = Interpreter(growing, 1, memory_limit=100_000)
    for trips, size in (20_000, 1), (1, 16_384), (20_000, 1):
        outputs = interpreter.run({"trips": trips, "row": [2], "x": np.zeros(size)})
        assert outputs["rows"].tolist() == [[-2]] * trips
        assert outputs["total"].tolist() == [1]
        assert interpreter.memory.total_bytes <= 100_000


@pytest.mark.parametrize(
    ("outputs", "kernels"),
    [("y", ["sum_of_program"]), ("y, p", ["elementwise_float32", "sum_float32"])],
)
def test_a_sum_absorbs_a_program_that_nothing_else_reads(outputs, kernels):
    text = f"(float[900, 1] a, float[800] b) => ({outputs}) {{ p = Mul(a, b) y = ReduceSum(p) }}"
    interpreter = Interpreter(mslite.convert(onnx_model(text), verify=False), threads=1)
    a, b = abs(normal(900, 1)), abs(normal(800))
    np.testing.assert_allclose(interpreter.run({"a": a, "b": b})["y"], a.sum() * b.sum(), 1e-5)
    assert [layer.kernel for layer in interpreter.layers] == kernels
    assert (interpreter.memory.arena_bytes < 100_000) == (outputs == "y")
