"""Every function against NumPy: eagerly, compiled, batched, with dynamic sizes, and its slope."""

import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.derivatives import check_gradients
from support.tensors import assert_same, traced_graph

from mslite.ir.evaluate import evaluate
from mslite.train import Tensor, grad, jit, ops, vmap


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def elu(x, alpha=1):
    return np.where(x > 0, x, alpha * np.expm1(x))


def scattered(x, axis, index, src, add=False):
    y, places = x.copy(), list(np.indices(index.shape))
    places[axis] = index
    if add:
        np.add.at(y, tuple(places), src)
    else:
        y[tuple(places)] = src
    return y


erf = np.vectorize(math.erf)
# NumPy, and formulas for what it lacks or spells otherwise.
PEER = SimpleNamespace(**vars(np))
vars(PEER).update(
    cast=lambda x, dtype: x.astype(dtype),
    erf=erf,
    rsqrt=lambda x: x**-0.5,
    sigmoid=sigmoid,
    silu=lambda x: x * sigmoid(x),
    relu=lambda x: np.maximum(x, 0),
    relu6=lambda x: np.clip(x, 0, 6),
    leaky_relu=lambda x, slope: np.where(x > 0, x, x * slope),
    elu=elu,
    selu=lambda x: 1.050701 * elu(x, 1.673263),
    gelu=lambda x, approximate="none": (
        x / 2 * (1 + erf(x / 2**0.5))
        if approximate == "none"
        else x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    ),
    hardswish=lambda x: x * np.clip(x + 3, 0, 6) / 6,
    hardsigmoid=lambda x: np.clip(x + 3, 0, 6) / 6,
    softplus=lambda x: np.logaddexp(x, 0),
    logsigmoid=lambda x: np.log(sigmoid(x)),
    mish=lambda x: x * np.tanh(np.logaddexp(x, 0)),
    softmax=softmax,
    log_softmax=lambda x, axis: np.log(softmax(x, axis)),
    logsumexp=lambda x, axis=None: np.log(np.exp(x).sum(axis)),
    norm=np.linalg.norm,
    masked_fill=lambda x, mask, value: np.where(mask, value, x),
    flatten=lambda x, start: x.reshape(*x.shape[:start], -1),
    chunk=lambda x, n, axis: np.split(x, range(0, x.shape[axis], -(-x.shape[axis] // n))[1:], axis),
    unstack=lambda x, axis: list(np.moveaxis(x, axis, 0)),
    gather=np.take,
    one_hot=lambda i, depth: np.eye(depth)[i],
    topk=lambda x, k, axis: (
        -np.sort(-x, axis).take(range(k), axis),
        np.argsort(-x, axis).take(range(k), axis),
    ),
    scatter=scattered,
    scatter_add=lambda *args: scattered(*args, add=True),
)

RNG = np.random.default_rng(0)
OPERANDS = {
    "x": RNG.normal(0, 2, (2, 3, 4)),
    "y": RNG.normal(0, 2, (3, 1)),
    "m": RNG.normal(0, 1, (4, 3)),
    "v": RNG.normal(0, 1, 4),
    "p": RNG.uniform(0.1, 0.9, (3, 4)),
    "i": RNG.integers(-9, 9, (3, 4)),
    "j": RNG.integers(0, 3, (3, 4)),
}

# Each line holds expressions of the operands, in which `f` is `ops` or the peer.
ELEMENTWISE = """
x + y; x - y; x * y; x / y; x // y; x % y; p ** y; -x; +x; abs(x); 2 - x; 2 / p; 2 ** x; 7 % y
x ** 1; x ** 2; x ** 3; x ** 4; p ** 0.5; p ** -0.5; p ** -1; 7 // y; divmod(x, y)
i // (j - 3); i % (j - 3); i // 4; i % 4; i / 4; i ** j; -i; ~i; i & j; i | 5; 5 ^ i; i << j; i >> j
x < y; x <= y; x > y; x >= y; i == j; i != j; 1 < x; ~(x > 0); (x > 0) + (y > 0); (x > 0) * (y > 0)
f.add(x, 1); f.subtract(1, x); f.multiply(x, y); f.divide(i, 2); f.floor_divide(x, 0.7)
f.remainder(x, -0.7); f.fmod(x, y); f.power(p, 1.5); f.maximum(x, y); f.minimum(x, y)
f.clip(x, -1, 1); f.clip(x, y, None); f.negative(x); f.abs(i); f.sign(x); f.sign(i); f.square(x)
f.reciprocal(p); f.floor(x); f.ceil(x); f.trunc(x); f.round(x); f.round(x, 1); f.round(i * 7, -1)
f.cast(x, 'int32'); f.sqrt(p); f.rsqrt(p); f.exp(x); f.exp(j); f.exp2(x); f.expm1(x); f.log(p)
f.log2(p); f.log10(p); f.log1p(p); f.logaddexp(x, y); f.erf(x); f.sin(x); f.cos(x); f.tan(p)
f.arcsin(p); f.arccos(p); f.arctan(x); f.arctan2(x, y); f.sinh(x); f.cosh(x); f.tanh(x)
f.arcsinh(x); f.arccosh(p + 1); f.arctanh(p); f.where(x > 0, x, y); f.where(j, 1.5, p)
f.masked_fill(x, j == 0, -9); f.equal(i, 1); f.not_equal(x, y); f.less(i, p); f.less_equal(i, j)
f.greater(i, 0.5); f.greater_equal(i, j); f.isclose(x, y, 0.5); f.isnan(f.log(x))
f.isinf(p / j); f.isfinite(p / j); f.nan_to_num(x); f.logical_and(i, j); f.logical_or(i, j)
f.logical_xor(i, j); f.logical_not(j); f.bitwise_and(i, 6); f.bitwise_or(i, j); f.bitwise_xor(i, j)
f.invert(i); f.left_shift(1, j); f.right_shift(i, 1); f.relu(x); f.relu6(x * 3)
f.leaky_relu(x, 0.2); f.elu(x, 0.5); f.selu(x); f.gelu(x); f.gelu(x, 'tanh'); f.silu(x)
f.allclose(x, x + 1e-9); f.allclose(x, y)
f.sigmoid(x); f.hardswish(x); f.hardsigmoid(x); f.softplus(x); f.logsigmoid(x); f.mish(x)
"""
ALONG_AXES = """
f.softmax(x); f.softmax(x, 0); f.log_softmax(x, 1); f.logsumexp(x); f.logsumexp(x, (0, -1))
f.sum(x); x.sum((0, 2), keepdims=True); x.sum(()); (x > 0).sum(-1); f.prod(p, 0); f.mean(x, -2)
i.mean(); f.max(x, (2, 0)); f.min(x); (x > 0).max(0); f.all(j, 0); f.any(x > 3, (1, 2))
f.count_nonzero(j, 1); f.argmax(x); x.argmax(keepdims=True); f.argmin(x, 1); (x > 0).argmax(-1)
f.var(x, 1, ddof=1); f.std(x, (0, 1)); f.norm(m); f.norm(m, 1, 0); f.norm(m, 3, 1); f.norm(v, 0)
f.norm(m, np.inf, 1, True); f.cumsum(x, 1); f.cumsum(j > 0); f.cumprod(p, -1); f.diff(x, 2)
x @ m; v @ m; x @ v; v @ v; i @ j.T; (i > 5) @ (j.T > 0); f.matmul(m.T, x.mT); f.dot(m.T, x.mT)
f.dot(v, 2); f.outer(v, y); f.tensordot(x, p); f.tensordot(x, m, ([1, 2], [1, 0]))
f.tensordot(v, y, 0); f.einsum('bij,jk->bki', x, m); f.einsum('...j,j', x, v); f.einsum('ii', p @ m)
"""
MOVEMENT = """
f.reshape(x, (-1, 2)); x.reshape(x.shape[0], -1); f.flatten(x, 1); f.ravel(x); f.squeeze(y, 1)
f.expand_dims(x, (0, -1)); x.T; f.transpose(x, (1, -1, 0)); x.transpose(0, 2, 1)
f.swapaxes(x, 0, -1); f.moveaxis(x, (0, 1), (-1, 0)); f.broadcast_to(y, x.shape)
f.concatenate([p, y, i], -1); f.concatenate([x, y], None); f.stack([p, m.T], 1); f.split(x, 2, -1)
f.split(x, [1, -1], 2); f.chunk(x, 2, 1); f.tile(m, (2, 1, 3)); f.tile(x, 2); f.repeat(m, 2, 0)
f.repeat(y, 2); f.flip(x); f.flip(x, 1); f.roll(x, 5); f.roll(x, (1, -7), (1, 2)); f.pad(m, 1)
f.pad(m, ((0, 1), (2, 0)), constant_values=3); f.pad(m, (5, 7), 'reflect'); f.pad(m, 2, 'edge')
f.pad(m, (7, 5), 'symmetric'); f.pad(m, 5, 'wrap'); f.tril(x, -1); f.triu(m); f.triu(j > 0, 1)
f.diagonal(x, 1, 2, 0); f.diag(v, -1); f.diag(v, 2); f.diag(m, -2); f.trace(m); f.take(x, i)
f.gather(x, j, 1); f.take_along_axis(m.T, j, 1); f.take_along_axis(x, j[None], 1); f.one_hot(j, 3)
f.scatter(p, 0, j, m.T); f.scatter_add(p, 1, j, m.T); f.sort(x, 1); f.sort(m, None); f.argsort(x, 0)
f.topk(x, 2, 1); x[1, ::-1, None, 1:]; x[:, j, j[0]]; x[j[0] % 2, :, -1]; x[..., -9::-1]
f.zeros(x.shape) + x; f.ones((2, v.size)) * v; f.full(x.shape, v); f.zeros_like(i); f.ones_like(x)
f.full_like(i, 2.5); f.arange(v.size) * v; f.arange(v.size, 0, -3); f.arange(0.5, v.size, 0.3)
f.linspace(v[0], v[1], v.size); f.linspace(0, v, 3, False); f.eye(*m.shape, -1); f.meshgrid(v, y)
f.hstack([p, y]); f.hstack([v, 1]); f.vstack([p, v]); x / x.shape[0]; x.shape[1] * x; x.shape[1] < x
"""
STATIC_SIZES = "f.squeeze(y); f.unstack(x, 1); f.repeat(m, [2, 0, 1], 1); list(m); m / len(m)"
DATA_DEPENDENT = "f.nonzero(j); f.argwhere(x > 0); x[x > 0]; x[:, j > 0]; v[j[0, 0] : j[0, 1] + 2]"


def cases(*tables):
    return [case for table in tables for case in re.split("; |\n", table.strip())]


STATIC = cases(ELEMENTWISE, ALONG_AXES, MOVEMENT, STATIC_SIZES)
EVERY = STATIC + cases(DATA_DEPENDENT)


def prepared(case):
    """The expression as a function that gives a list, its peer, and their operands."""
    code = compile(case, "case", "eval")
    names = [name for name in OPERANDS if name in code.co_names]

    def run(f, operands):
        with np.errstate(all="ignore"):
            result = eval(code, {"f": f, "np": np, **dict(zip(names, operands, strict=True))})
        return list(result) if isinstance(result, list | tuple) else [result]

    return lambda *xs: run(ops, xs), lambda *xs: run(PEER, xs), [OPERANDS[name] for name in names]


@pytest.mark.parametrize("case", EVERY)
def test_eager_and_compiled_results_are_numpys(case):
    function, peer, arrays = prepared(case)
    for mode in function, jit(function):
        assert_same(mode(*map(Tensor, arrays)), peer(*arrays))


@pytest.mark.parametrize("case", STATIC)
def test_a_batch_gives_what_its_examples_give(case):
    function, peer, arrays = prepared(case)
    others = [np.flip(x) for x in arrays]
    batches = [Tensor(np.stack(pair)) for pair in zip(arrays, others, strict=True)]
    expected = [np.stack(pair) for pair in zip(peer(*arrays), peer(*others), strict=True)]
    assert_same(jit(vmap(function))(*batches), expected)


@pytest.mark.parametrize("case", cases(ELEMENTWISE, ALONG_AXES, MOVEMENT, DATA_DEPENDENT))
def test_every_size_can_be_dynamic(case):
    function, peer, arrays = prepared(case)
    results = evaluate(traced_graph(function, arrays, dynamic=True), arrays)
    assert_same(list(map(Tensor, results)), peer(*arrays))


def has_floats(case):
    _, peer, arrays = prepared(case)
    return all(any(np.asarray(x).dtype.kind == "f" for x in xs) for xs in (arrays, peer(*arrays)))


@pytest.mark.parametrize("case", list(filter(has_floats, EVERY)))
def test_two_derivatives_match_finite_differences(case):
    function, _, arrays = prepared(case)
    check_gradients(traced_graph(function, arrays), arrays)


@pytest.mark.parametrize("case", list(filter(has_floats, EVERY)))
def test_float64_gradients_run_natively_and_match_numpys_slope(case):
    function, peer, arrays = prepared(case)
    rng, step = np.random.default_rng(1), 1e-6
    floats = [at for at, x in enumerate(arrays) if x.dtype.kind == "f"]
    weights = [rng.normal(size=np.shape(y)) for y in peer(*arrays)]
    moves = [rng.normal(size=x.shape) * step if x.dtype.kind == "f" else 0 for x in arrays]

    def loss(run, operands):
        return sum((y * w).sum() for y, w in zip(run(*operands), weights, strict=True))

    gradient = grad(lambda *xs: loss(function, xs), floats)
    dxs = gradient(*(Tensor(x, x.dtype) for x in arrays))
    ahead, behind = (loss(peer, map(move, arrays, moves)) for move in (np.add, np.subtract))
    slope = sum(np.sum(dx.numpy() * moves[at]) for at, dx in zip(floats, dxs, strict=True)) / step
    np.testing.assert_allclose(slope, (ahead - behind) / (2 * step), 1e-5, 1e-6, equal_nan=False)


def test_every_function_is_in_the_table_and_in_the_manual():
    manual = set(re.findall(r"`(\w+)", (Path(__file__).parents[2] / "docs/tensors.md").read_text()))
    tested = {getattr(ops, name) for name in re.findall(r"\bf\.(\w+)", " ".join(EVERY))}
    for name, function in vars(ops).items():
        module = getattr(function, "__module__", "")
        if module.startswith("mslite.train.ops") and "network" not in module:
            assert name in manual
            assert function in tested or name.startswith("rand"), name
