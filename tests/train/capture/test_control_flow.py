"""Each program gives the same values and gradients in every mode, on every path through it."""

# ruff: noqa: RET503

import functools
import itertools
import math
from collections import namedtuple

import numpy as np
import pytest

from mslite.train import Parameter, Tensor, grad, jit, nn, ops, set_seed, vmap
from mslite.train.core.trees import flatten

INPUTS = np.array(
    [[0.3, 0.2, 0.1], [1.5, 0.7, 2.2], [-0.4, -1.3, 0.6], [4.0, -0.5, 3.1], [-2.5, -3.0, -0.2]],
    np.float32,
)
Pair = namedtuple("Pair", "low high")
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def count_of(x):
    """0, 4, 1, 6 and 5 on the inputs."""
    return abs(x.sum()).astype(np.int32)


@program
def if_elif_else(x):
    if x.sum() > 5:
        y = x * x
    elif x[0] > 0:
        y = ops.sin(x)
    else:
        y = -x
    return y


@program
def conditional_expression(x):
    return (x * x if x[0] > 1 else x + 1) * (2 if x[1] < 0 else 0.5)


@program
def short_circuit(x):
    n = count_of(x)
    if n < 3 and x[n] > 0:  # The index is out of range where the first part is false.
        return x * x
    if n > 5 or not x[0] > 0:
        return x * 3
    return x * (x[0] - 1.5 or x[1])


@program
def chained_comparison(x):
    return x * x if -1 < x[0] < x[2] <= 3 else x


@program
def data_dependent_while(x):
    while (x * x).sum() < 20:
        x = x * 1.5 + ops.sin(x) * 0.1
    return x


@program
def while_that_becomes_dependent(x):
    n = 0
    while n < 2 or abs(x).sum() < 9:
        x, n = x * 1.3, n + 1
    return x / n


@program
def while_true(x):
    while True:
        y = x * x
        if y.sum() > 10:
            break
        x = x * 2
    return y


@program
def python_floats_keep_their_precision(x):
    time, rounds = 0.0, 0
    while time < 1.0 and x[0] > 0:
        time += 0.1
        rounds += 1
    return x * rounds * time, x.astype(np.float16) * rounds


@program
def range_of_a_tensor(x):
    total = 0
    for i in range(count_of(x)):
        total = total + ops.sin(x * i)
    return total + x


@program
def range_with_steps(x):
    for i in range(count_of(x), 1, -2):
        x = x + i * ops.cos(x)
    for i in range(1, count_of(x) % 7, 3):
        x = x * 0.5 + i
    return x


@program
def rows_enumerated_and_zipped(x):
    y = x[0]
    for i, (a, b) in enumerate(zip(x, reversed(x), strict=True), 1):
        if a < 0:
            continue
        y = y + a * b * i
    for i, a in zip(range(count_of(x)), x, strict=False):
        y = y * a + i
    return y


@program
def many_rows(x):
    y = x
    for row in ops.tile(x, (200, 1)):
        y = y * 0.9 + row * row
    return y


@program
def break_continue_else(x):
    for i in range(4):
        if x[0] > 3:
            break
        if x[1] < -2 + i:
            continue
        x = x * 1.4
    else:
        x = -x * x
    return x * i


@program
def break_where_the_counter_must_be_python(x):
    steps = [ops.sin, ops.exp, ops.tanh]
    for i in range(3):
        x = steps[i](x)
        if x.sum() > 2:
            break
    return x


@program
def search(x):
    for i, value in enumerate(x):
        if value < 0:
            found = value * i
            break
    else:
        found = x.sum()
    return found * x


@program
def endless_count(x):
    for n in itertools.count(1):
        x = x * 2
        if abs(x).max() > 6:
            return x * x / n


@program
def return_from_nested_loops(x):
    n = count_of(x)
    for i in range(n):
        j = 0
        while j < i:
            j += 1
            x = x + 0.1 * ops.sin(x)
            if x[0] * j > 5:
                return x * j, i
            if j > 2:
                break
        else:
            continue
        x = x * 0.9
    return x, -1


@program
def shape_changes_after_a_return(x):
    if x[0] > 0:
        if x[1] > 0.5:
            return x.sum()
        x = x[:2]
    else:
        x = x[1:]
    return (x * x).sum()


@program
def containers(x):
    state = {"pair": Pair(x, x * 2), "names": ["a", x[0]]}
    while state["pair"].high.max() < 5 and state["names"][1] > 0:
        low, high = state["pair"]
        state = {"pair": Pair(high, low + high), "names": ["a", low[0]]}
    return state


@program
def unused_leftovers(x):
    spare = "text"
    if x[0] > 0:
        spare, only_here = x[:2], x * 2
        x = only_here * spare[0]
    return x


@program
def item_assignment(x):
    y = ops.zeros(8)
    for i in range(count_of(x)):
        y[i] = x[i % 3] * y[i - 1] + 1
        if y[i] > 2:
            y[7] += x[0]
    return y


@program
def appending(x):
    history = [x]
    for _ in range(count_of(x)):
        x = ops.sin(x) + x
        history.append(x)
    history.append(x * 2)
    return ops.stack(history, 1).sum(1) / len(history), ops.cat(history, -1)[-4], history[-2]


@program
def lists_made_inside_a_branch(x):
    if x[0] > 0:
        parts = []
        for i in range(3):
            parts.append(x[i] * i)
        parts += [x[0]]
        x = ops.stack(parts[1:])
    return x


@program
def builtins(x):
    scale = max(x[0], x[1], 0.5) + min(x) + sum(x) + len(x) + abs(x[2])
    if any(v < -1 for v in x) or all(x > 1) or count_of(x) in (0, 7):
        scale = scale * int(x[0]) + float(x[1]) + bool(x[2] > 1)
    return x * scale


@program
def arithmetic_of_python_numbers(x):
    n, bits = (1 if x[0] > 0 else -3), count_of(x) * 0
    for i in range(count_of(x)):
        bits = bits + (x[i % 3] > 0).astype(np.int32) * 2**i
    scale = 2**n + n**2 + n // 2 + n % 2 + round(n / 2) + math.sqrt(abs(n)) + math.floor(n / 4)
    scale *= type(n) is int and isinstance(n / 1, float) and not math.isnan(x[0])
    return x * scale, bits, ops.clip(x, n, 2), ops.stack([scale, x[0]]), Tensor(scale)


def _power(x, n):
    y = ops.ones_like(x)
    while n > 0:
        y, n = y * x, n - 1
    return y


class _Base:
    def __call__(self, x):
        return x * x if x[0] > 1 else x


class _Derived(_Base):
    __gain = 3

    def __call__(self, x, *, shift=1):
        __local = shift
        if x[1] > 0:
            __local = self.__gain
            x = super().__call__(x)
        return x * __local


@program
def callees(x):
    def inner(y):
        return y * x if y[0] > 0 else y

    flip, keep = (lambda y: -y if y[1] < 0 else y), (lambda y: y * 2 if y[2] > 1 else y)
    power = functools.partial(_power, n=count_of(x) % 3)
    return power(x) + _Derived()(x) + sum(map(inner, [x, flip(x), keep(x)]))


@program
def other_statements(x):
    match x.ndim:
        case 1 if (size := x.shape[0]) == 3:
            y: Tensor = x * size
    try:
        with np.errstate():
            if x[0] > 1:
                return y * x
    except KeyError:
        y = x
    else:
        y = y + 1
    while (top := y.max()) > 0:
        y = y - 2
    return y * top


def assert_same(found, expected):
    def leaves(tree):
        return flatten(tree, lambda x: isinstance(x, Tensor | int | float))[0]

    assert len(leaves(found)) == len(leaves(expected))
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        if isinstance(b, Tensor):
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=2e-4, atol=1e-5)


def loss_of(function):
    return lambda x: ops.sin(flatten(function(x))[0][0]).sum()


def each_program(programs=PROGRAMS):
    return pytest.mark.parametrize("function", programs, ids=lambda f: f.__name__)


@each_program()
def test_values(function):
    compiled = jit(function)
    for x in INPUTS:
        assert_same(compiled(x), function(Tensor(x)))
    assert len(compiled._graphs) == 1


@each_program()
@pytest.mark.filterwarnings("ignore:no gradient follows")  # Some call float() on purpose.
def test_gradients(function):
    eager = grad(loss_of(function))
    compiled = jit(eager)
    for x in INPUTS:
        assert_same(compiled(x), eager(Tensor(x)))


SOME = [if_elif_else, data_dependent_while, range_of_a_tensor, return_from_nested_loops]


@each_program(SOME)
def test_gradient_of_jit_and_second_derivatives(function):
    loss = loss_of(function)
    outside, second = grad(jit(loss)), grad(lambda x: grad(loss)(x)[0])
    compiled = jit(second)
    for x in map(Tensor, INPUTS):
        assert_same(outside(x), grad(loss)(x))
        assert_same(compiled(x), second(x))


@each_program([*SOME, break_continue_else, while_true])
def test_vmap(function):
    for f in loss_of(function), grad(loss_of(function)):
        assert_same(vmap(f)(INPUTS), ops.stack([f(Tensor(x)) for x in INPUTS]))


def test_parameters_and_random_numbers_change_only_on_the_path_taken():
    class Net(nn.Cell):
        def __init__(self):
            self.total, self.calls = Parameter(np.zeros(3)), Parameter(0)

        def construct(self, x):
            if x[0] > 0:
                self.calls += 1
                x = x + ops.rand(3)
            for _ in range(count_of(x)):
                self.total.assign(self.total + ops.randn(3))
            return x + ops.rand(3) + self.total * self.calls

    def run(net):
        set_seed(3)
        return [net(x) for x in INPUTS]

    assert_same(run(jit(Net())), run(Net()))


def test_python_conditions_leave_no_control_flow():
    def function(x, repeats):
        for i in range(repeats):
            if i % 2 and x.ndim == 1:
                x = x * 2
        return x

    compiled = jit(function)
    assert_same(compiled(INPUTS[0], 5), Tensor(INPUTS[0] * 4))
    assert not any(node.subgraphs for node in compiled._graphs[0][1].graph.nodes)
