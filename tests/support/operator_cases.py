"""A small use of every differentiable operator: a function of terms, and its inputs."""

from functools import partial

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.terms import Term, join
from mslite.ir.transforms.inlining import Subgraph
from mslite.ir.transforms.nesting import choose, iterate

_rng = np.random.default_rng(0)
CASES = {}


def case(name, function, *inputs):
    """An input is an array, or the shape of normal floats. An operator stands for its call."""
    arrays = [_rng.standard_normal(x) if isinstance(x, tuple) else np.asarray(x) for x in inputs]
    CASES[name] = (function if callable(function) else partial(_call, function)), arrays


def _call(op, first, *others):
    return first.apply(op, *others)


def between(low, high, *shape):
    return _rng.uniform(low, high, shape)


for op in (
    *(ops.Abs, ops.Exp, ops.Sin, ops.Cos, ops.Erf, ops.Expm1, ops.Atan, ops.Floor, ops.Round),
    *ops.Activation.__subclasses__(),
    *(ops.Softmax, ops.Identity, ops.Barrier),
):
    case(op.__name__, op(), between(-4, 4, 3, 5))
for op in ops.Sqrt, ops.Log, ops.Log1p, ops.Asin, ops.Acos:
    case(op.__name__, op(), between(0.1, 0.9, 3, 5))
for op in ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Rem, ops.Pow, ops.Min, ops.Max:
    case(op.__name__, op(), between(0.5, 3, 2, 1, 4), between(0.5, 3, 3, 1))
case("scalars", lambda a, b: a * b + a, (), (3,))
case("used twice", lambda x: (x * x, x, x), (3,))
case("unused", lambda a, b: a * 2, (3,), (2, 2))
case("empty", ops.Mul(), (0, 3), (1, 3))
case("clip", lambda x: x.clip(-0.5, 0.5), (4, 3))
for largest in False, True:
    case(f"extremum {largest}", ops.Extremum(largest=largest, of_tie=1), (2, 3), (3,))
case("where", lambda a, b: a.where(a < b, b * b), (2, 3), (3,))
case("cast", lambda x, n: x.apply(ops.Cast(to=x.dtype)) * n.cast(x.dtype), (3,), [1, 2, 3])
case(
    "program",
    lambda a, b: a.apply(
        ops.Elementwise.of(
            [
                ops.Step(ops.Tanh(), a.dtype, (1,)),
                ops.Step(ops.Less(), DType.BOOL, (0, 2)),
                ops.Step(ops.Mul(), a.dtype, (0, 2)),
                ops.Step(ops.Where(), a.dtype, (3, 4, 2)),
            ]
        ),
        b,
    ),
    (4, 3),
    (3,),
)

case(
    "dequantize", lambda s, q, z: q.apply(ops.Dequantize(), s, z), (3,), [[1, 5, -3], [0, 2, 9]], 2
)

case("reshape", lambda x: x.reshape(x.shape[1], 2, x.shape[0] // 2), (4, 3))
case("flatten", lambda x: x.apply(ops.Reshape(), x.sizes(-1)), (4, 3))
case("transpose", ops.Transpose(order=(2, 0, 1)), (2, 3, 4))
case("expand", lambda x: x.expand(2, 3, 4), (3, 1))
case("concat", lambda a, b: join([a, b, a], 1), (2, 3), (2, 1))
for bounds in (1, 3, 1), (-3, 9, 1), (0, 5, 2), (-1, -9, -2), (4, 2, 1):
    case(
        f"slice {bounds}",
        lambda x, bounds=bounds: x.apply(ops.Slice(axes=(2, 0)), *map(x.sizes, bounds, (1, 3, 1))),
        (3, 2, 5),
    )
case(
    "slice at run time",
    lambda x, at: x.apply(ops.Slice(axes=(1,)), at.reshape(1), at.reshape(1) + 2, x.sizes(1)),
    (2, 5),
    1,
)
case("pad", lambda x, fill: x.apply(ops.Pad(), x.sizes(1, -1, 0, 2), fill), (2, 3), ())
case("gather rows", ops.Gather(axis=0), (4, 3), [[1, 1], [-1, 0]])
case("gather inside", ops.Gather(axis=1), (2, 4, 3), np.array([3, 0, 3], np.int32))
case("gather one", ops.Gather(axis=1), (2, 4), -2)
for kind in ops.Update:
    case(f"scatter {kind.name}", ops.Scatter(kind=kind), (4, 2), [1, -3, 3], (3, 2))
for kind in ops.Reduction:
    case(f"reduce {kind.name}", ops.Reduce(kind=kind, start=1, stop=3), (2, 3, 2, 2))
case("product with zeros", lambda x: x.reduce(ops.Reduction.PRODUCT, 1), [[2.0, 0, 3], [0, 4, 0]])
for flags in np.ndindex(2, 2, 2):
    named = dict(zip(("product", "exclusive", "reverse"), map(bool, flags), strict=True))
    case(f"cumulative {flags}", ops.Cumulative(axis=1, **named), [[2.0, 3, 0, 4], [0, 2, -1, 3]])
for inverse in False, True:
    case(f"fourier {inverse}", ops.Fourier(inverse=inverse), (2, 5, 3, 2))
case("layer norm", ops.LayerNorm(epsilon=1e-3), (2, 3, 5), (5,), (5,))
case("plain layer norm", ops.LayerNorm(epsilon=1e-3), (5,))

for a, b in np.ndindex(2, 2):
    product = ops.MatMul(transpose_a=bool(a), transpose_b=bool(b))
    left, right = (4, 3) if a else (3, 4), (5, 4) if b else (4, 5)
    case(f"dense {a}{b}", product, (2, *left), right)
    case(f"broadcast product {a}{b}", product, (2, 1, *left), (3, *right))
case("fused product", ops.MatMul(low=-1, high=2), (2, 3, 4), (4, 5), (5,), (2, 3, 5))
case("activated product", ops.MatMul(low=-1, activation=ops.Silu.opcode), (3, 4), (4, 5), (5,))

WINDOW = {"strides": (2, 1), "dilations": (1, 2), "pads": (1, 0, 0, 1)}
LINE = {"strides": (2,), "dilations": (1,), "pads": (0, 0)}
case("conv", ops.Conv(**WINDOW), (2, 6, 5, 3), (4, 3, 2, 3), (4,))
case("grouped conv", ops.Conv(**WINDOW, groups=2, low=0), (2, 6, 5, 4), (6, 2, 2, 2))
case("same conv", ops.Conv(**LINE, padding=ops.Padding.SAME_LOWER, groups=3), (2, 7, 3), (3, 4, 1))
case(
    "two convs",
    lambda x, w: x.apply(ops.Conv(**LINE), w).apply(ops.Conv(**LINE), w).mean(1),
    (2, 12, 2),
    (2, 4, 2),
)
case("max pool", ops.MaxPool(**WINDOW, kernel=(3, 2), ceil_mode=True), (2, 7, 5, 3))
case("average pool", ops.AveragePool(**WINDOW, kernel=(3, 2)), (2, 6, 5, 3))

case("attention", ops.Attention(scale=0.5), (2, 2, 3, 4), (2, 1, 5, 4), (2, 1, 5, 3), (1, 1, 3, 5))
case(
    "attention by token",
    ops.Attention(scale=0.5, head_axes=(2, 2, 1, 2)),
    *[(2, 3, 2, 4), (2, 5, 2, 4), (2, 2, 5, 3)],
)


def _masked_attention(q, k, v, sees):
    mask = q.like(0).where(sees, -np.inf)
    return q.apply(ops.Attention(scale=0.5, clears_nan=True), k, v, mask)


case(
    "masked attention",
    _masked_attention,
    *[(1, 2, 3, 4)] * 3,
    np.tri(3, k=-1, dtype=bool)[None, None],
)

case("cut in three", lambda x: x.slice(1, 0, 2) * x.slice(1, 4, 6) + x.slice(1, 1, 3), (2, 7))
case("taken thrice", lambda x, i: x.take(i, 1) * x.take(i + 1, 1) + x.take(i, 0), (3, 3), 1)


def _branches(x, w, n):
    def each(function):
        return lambda inner: [y.value for y in function(x.inside(inner), w.inside(inner))]

    return choose(n > 0, each(lambda x, w: (x * w, x)), each(lambda x, w: (x * x * x, x * 0 + 1)))


for n in 0, 1:
    case(f"if {n}", _branches, (2, 3), (2, 3), n)
case("if of one value twice", lambda x, n: _branches(x, x * 1, n) + _branches(x, x, n), (3,), 1)


def _tanh(x):
    return x.apply(ops.Tanh())


def recurrent(xs, h, w, b):
    def step(t, state):
        h = _tanh(state[0].apply(ops.MatMul(), w) + xs.inside(t.build).take(t) + b)
        return None, [h.conform(*state[0].shape)], [h * h]

    finals, stacks = iterate(xs.sizes(xs.shape[0]), [h], step)
    return [*finals, *stacks]


for length in 0, 4:
    case(f"recurrent {length}", recurrent, (length, 2, 3), (2, 3), (3, 3), (3,))


def _until_large(x, rate):
    def step(t, state):
        grown = state[0] * (rate.inside(t.build) + 1).reshape()
        # The norm only ends the loop, and has no finite slope.
        norm = (grown - grown).sum(0).apply(ops.Sqrt()) + grown.sum(0)
        return norm < 9, [grown, norm], []

    return iterate(x.sizes(100), [x, x.sum(0)], step)[0][0]


case("while", _until_large, between(0.1, 2, 3), between(0.5, 1))


def _nested(x, w, n):
    def inner(t, state):
        return None, [_tanh(state[0] * w + t.cast(x.dtype)).conform(*x.shape)], []

    def outer(t, state):
        a, b, same = state
        (a,), _ = iterate(t, [a], inner)
        (c,) = choose((t % 2).equals(0), lambda _: [b.value], lambda s: [(b.inside(s) * a).value])
        return None, [c, a + same * same, same], [same]

    finals, stacks = iterate(n, [x, x * x, x], outer)
    return [*finals, stacks[0].sum(0)]


case("nested control", _nested, (3,), (3,), 3)


def _growing(x, w):
    def step(t, state):
        return None, [join([_tanh(state[0] * w.inside(t.build).take(t)), x], 0)], []

    return iterate(w.sizes(w.shape[0]), [x], step, shapes=[(dims.unknown(), x.shape[1])])[0]


case("growing state", _growing, (1, 2), (3,))


def region(function, *inputs):
    inner = Subgraph(inputs[0].build)
    body = inner.close([function(*(x.inside(inner) for x in inputs)).value])
    return Term(inner.outer, inner.outer(ops.Region(body=body), *inner.captured))


case("region", lambda x, w: region(lambda a, b: _tanh(a * b), x * x, w), (2, 3), (3,))
case("region in a region", lambda x: region(lambda a: region(_tanh, a * a) * a, x), (3,))
case(
    "loop in a region",
    lambda *xs: region(lambda *xs: recurrent(*xs)[1], *xs),
    *CASES["recurrent 4"][1],
)


def _custom_square(x, w):
    y, inner = x * x, Subgraph(x.build)
    backward = inner.close([(Term(inner, inner.input("", y.value.type)) * x * 2).value])
    op = ops.CustomGradient(backward=backward, results=1, arguments=1)
    return Term(x.build, x.build(op, y.value, x.value, *inner.captured)) * w


case("custom gradient", _custom_square, (3,), (3,))
case("top two", lambda x: x.take(x.apply(ops.ArgSort(descending=True), x.sizes(2))), (5,))
case("at the largest", lambda x: x.take(x.apply(ops.ArgMax(axis=0))), (5,))
