"""How the C core shares a graph with a back end."""

import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from lite.numpy_backend import NumpyBackend
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter, Model, _native

WEIGHTS = {
    "w": normal(4, 2, 3, 3),
    "m": normal(4, 4),
    "v": normal(4),
    "big": normal(64, 64) / 8,
    "other": normal(64, 64, seed=1) / 8,
    "zero": np.array(0),
    "one": np.array([1]),
    "three": np.array(3),
    "pairs": np.array([-1, 2]),
}
CHAIN = "(float[n, 4] x) => (float[] y) { a = MatMul(x, m)  b = Sin(a)  y = MatMul(b, m) }"
WIDE = """(float[n, 64] x) => (float[] y) {
    a = MatMul(x, big)  b = Sin(a)  c = MatMul(b, other)  d = Sin(c)  y = MatMul(d, big) }"""


def rows(n, width=4):
    return {"x": normal(n, width)}


# A model, its options, and its inputs for a size.
CASES = {
    "convolution": (
        """(float[1, 2, h, 6] x) => (float[] y, float[] a) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w, v)  b = MaxPool<kernel_shape = [2, 2]>(a)
        c = Flatten<axis = 2>(b)  d = Softmax(c)  e = Tanh(c)  y = Concat<axis = 0>(d, e, c) }""",
        {},
        lambda n: {"x": normal(1, 2, n + 1, 6)},
    ),
    "attention": (
        """(float[1, t, 4] x) => (float[] y) {
        q = MatMul(x, m)  k = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(q, k)  p = Softmax(s)
        a = MatMul(p, x)  r = Add(a, q)  l = LayerNormalization(r, v, v)  e = Erf(l)
        g = MatMul(e, k)  y = Softmax(g) }""",
        {},
        lambda n: {"x": normal(1, n, 4)},
    ),
    "views and reuse": (
        """(float[n, 4] x) => (float[] y, float[] z) {
        a = MatMul(x, m)  b = Reshape(a, pairs)  c = Softmax(b)  d = Abs(c)  e = Softmax(a)
        f = Reshape(e, pairs)  g = CumSum(f, one)  y = Add(g, d)  z = Reshape(g, pairs) }""",
        {},
        rows,
    ),
    "absorbed program": (
        """(float[n, 4] x) => (float[] y) {
        a = Softmax(x)  b = Mul(a, x)  c = ReduceSum(b, one)  y = Sub(a, c) }""",
        {},
        rows,
    ),
    "sizes as numbers, after a cut": (
        """(float[n, 4] x, float[4] u) => (float[] y, float[] z, int64[] i) {
        s = Shape(x)  n = Gather(s, zero)  f = Cast<to = 1>(n)  y = Mul(x, f)
        i = NonZero(u)  g = Cast<to = 1>(i)  h = Softmax(g)  z = Div(h, f) }""",
        {},
        lambda n: rows(n) | {"u": normal(4)},
    ),
    "shapes from data": (
        """(float[12] x, int64[2] s) => (float[] y, float[] z) {
        a = Softmax(x)  b = Reshape(a, s)  y = Softmax(b)  zeros = Sub(y, y)  c = Less(zeros, b)
        i = NonZero(c)  f = Cast<to = 1>(i)  t = Shape(f)  g = Softmax(f)  z = Expand(g, t) }""",
        {"verify": False},  # No seeded shape fits.
        lambda n: {"x": normal(12), "s": np.array([n, 12 // n])},
    ),
    "control and state": (
        """(float[k] x, bool go, float[4] h) => (float[] y, float[] z, float[4] next_h) {
        e = Softmax(x)
        y, z = Loop(three, "", e) <body = body (int64 i, bool c, float[] a)
            => (bool d, float[] b, float[] s) {
            d = Identity(c)  p = Concat<axis = 0>(a, x)  b = Softmax(p)  s = Mul(v, h) }>
        next_h = If(go) <then_branch = t () => (float[4] p1) { p1 = Add(h, v) },
                         else_branch = e () => (float[4] q1) { q1 = Softmax(h) }> }""",
        {"state": {"h": "next_h"}},
        lambda n: {"x": normal(n), "go": np.array(n % 2 == 0)},
    ),
    "w4": (WIDE, {"quant": "w4"}, lambda n: rows(n, 64)),
    "sparse": (WIDE, {"sparsity": 0.8}, lambda n: rows(n, 64)),
}
STORED = ["v2-photo-int8.msl", "v2-sound.msl"]


def convert(text, **options):
    return mslite.convert(onnx_model(text, **WEIGHTS), **options)


@cache
def model_of(case):
    text, options, _ = CASES[case]
    return convert(text, **options)


def everything(op):
    return True


def subgraphs(model, takes, inputs):
    backend = NumpyBackend(takes)
    with backend.opened(model) as session:
        session.run(inputs)
    return [compiled.ops for compiled in backend.compiled]


@pytest.mark.parametrize("case", CASES)
def test_any_share_of_the_nodes_gives_the_same_answers(case):
    model, make_inputs = model_of(case), CASES[case][2]
    with (probe := NumpyBackend(everything)).opened(model):
        count = len(probe.offered)
    masks = range(1, 2**count)
    opened = 0
    for mask in [masks[-1], *random.Random(0).sample(masks, min(len(masks), 48))]:
        choices = (mask >> bit & 1 for bit in range(count))
        backend, cpu = NumpyBackend(lambda op, choices=choices: next(choices)), Interpreter(model)
        try:
            with backend.opened(model) as session:
                opened += 1
                for inputs in map(make_inputs, [2, 3, 2, 6, 6]):
                    found = session.run(inputs)
                    for name, expected in cpu.run(inputs).items():
                        np.testing.assert_allclose(found[name], expected, 1e-4, 1e-5, strict=True)
        except mslite.Error as error:
            # Compressed weights that only the processor reads stay with it.
            if case not in ("w4", "sparse") or "takes nothing" not in str(error):
                raise
        assert len(backend.offered) == count
    assert opened > min(len(masks), 48) / 2


@pytest.mark.parametrize("case", [*sorted(CASES.keys() - {"shapes from data"}), *STORED])
def test_the_self_check_passes_through_a_back_end(case):
    model = model_of(case) if case in CASES else Model(Path(__file__).parent / "formats" / case)
    backend, message = NumpyBackend(everything), _native.Message()
    status = _native.library().msl_self_check(model._handle, backend.options, message)
    assert status == 0, message
    assert backend.runs
    assert len(backend.released) == len(backend.compiled)


def test_neighbours_arrive_as_one_subgraph_that_works_in_place():
    backend, inputs = NumpyBackend(everything), rows(64)
    with backend.opened(convert(CHAIN)) as session:
        y = session.run(inputs)["y"]
        assert backend.runs == [([inputs["x"].ctypes.data], [y.ctypes.data])]
        assert session.arena_bytes() == y.nbytes
    assert [compiled.ops for compiled in backend.compiled] == [["MatMul", "Elementwise", "MatMul"]]


def test_a_declined_node_divides_only_what_depends_on_it():
    def takes(op):
        return op != "Elementwise"

    assert subgraphs(convert(CHAIN), takes, rows(2)) == [["MatMul"], ["MatMul"]]
    beside = """(float[n, 4] x) => (float[] y) {
        a = MatMul(x, m)  b = Sin(x)  c = CumSum(a, one)  y = Concat<axis = 0>(c, b) }"""
    assert subgraphs(convert(beside), takes, rows(2)) == [["MatMul", "Cumulative", "Concat"]]


def test_a_shortcut_stays_with_its_reader():
    text = """(float[n, 4] x) => (float[] y) {
        a = Softmax(x)  b = CumSum(a, one)  c = Sin(a)  y = Concat<axis = 0>(b, c) }"""
    found = subgraphs(convert(text), lambda op: op != "Elementwise", rows(2))
    assert found == [["Softmax"], ["Cumulative", "Concat"]]


def test_sizes_are_never_offered_and_arrive_as_constants():
    text = """(float[n, k] x) => (float[] y) {
        a = Softmax(x)  s = Shape(a)  n = Gather(s, zero)  f = Cast<to = 1>(n)  b = Mul(a, f)
        t = Concat<axis = 0>(s, one)  y = Reshape(b, t) }"""
    backend = NumpyBackend(everything)
    with backend.opened(convert(text)) as session:
        assert session.run(rows(3))["y"].sum() == pytest.approx(9)
    (compiled,) = backend.compiled
    assert backend.offered == compiled.ops == ["Softmax", "Elementwise", "Reshape"]
    assert compiled.input_shapes == [(3, 4)]


def test_compressed_weights_go_with_their_readers():
    model, inputs = model_of("w4"), rows(2, 64)
    found = subgraphs(model, lambda op: op in ("Widen", "MatMul"), inputs)
    assert found == [["Widen", "MatMul"], ["Widen", "MatMul"], ["MatMul"]]
    with NumpyBackend(lambda op: op != "MatMul").opened(model) as session:
        kernels = [layer.kernel for layer in session.layers()]
    assert kernels == [b"matmul_widening", b"numpy"] * 2 + [b"matmul_widening"]


def test_each_shape_is_compiled_once_while_it_is_among_the_last_sixteen():
    backend = NumpyBackend(everything)
    with backend.opened(convert(CHAIN)) as session:
        for n in [*range(1, 17), *range(16, 0, -1)]:
            session.run(rows(n))
        assert (len(backend.compiled), backend.released) == (16, [])
        session.run(rows(17))
        assert (len(backend.compiled), backend.released) == (17, [16])


def test_a_subgraph_without_elements_in_its_outputs_is_skipped():
    backend = NumpyBackend(everything)
    with backend.opened(convert(CHAIN)) as session:
        shapes = [session.run(rows(n))["y"].shape for n in (0, 2, 0)]
    assert shapes == [(0, 4), (2, 4), (0, 4)]
    assert len(backend.compiled) == len(backend.runs) == 1


def test_the_profile_names_the_back_end():
    with NumpyBackend(lambda op: op == "Elementwise").opened(convert(CHAIN)) as session:
        session.run(rows(2))
        layers = session.layers()
        assert [layer.kernel == b"numpy" for layer in layers] == [False, True, False]
    assert all(layer.seconds > 0 for layer in layers)


def test_wrong_inputs_never_reach_the_back_end():
    backend = NumpyBackend(everything)
    text = "(float[n, k] x) => (float[] y) { a = Softmax(x)  y = MatMul(a, m) }"
    with backend.opened(convert(text, verify=False)) as session:
        with pytest.raises(mslite.Error, match="the inner sizes of the matrices differ"):
            session.run(rows(2, 5))
        assert not backend.compiled
        assert session.run(rows(2))["y"].shape == (2, 4)


def test_a_back_end_that_takes_nothing_is_an_error():
    reason = "'numpy' takes nothing of graph .*\n  MatMul '.*': it is not wanted\n  Elementwise"
    with pytest.raises(mslite.Error, match=reason):
        subgraphs(convert(CHAIN), lambda op: False, rows(2))
