"""Reading and writing by random keys of every kind, against NumPy."""

import numpy as np
import pytest
from support.derivatives import check_gradients
from support.tensors import assert_same, traced_graph

from mslite import Error
from mslite.ir.evaluate import evaluate
from mslite.train import Parameter, Tensor, grad, jit, ops, vmap

SEEDS = range(120)


def random_entry(rng, sizes):
    """An entry of a key, and how many of the remaining axes it uses."""
    size, kind = sizes[0], rng.integers(9)
    if kind == 0:
        return [None, None, True][rng.integers(3)], 0
    if kind == 1:
        count = rng.integers(1, len(sizes) + 1)
        return rng.random(sizes[:count]) < 0.5, count
    if kind < 5 or not size:
        start, stop = (None if rng.random() < 0.5 else int(rng.integers(-6, 7)) for _ in "ab")
        return slice(start, stop, [None, None, 2, -1, -2][rng.integers(5)]), 1
    if kind < 7:
        return int(rng.integers(-size, size)), 1
    indices = rng.integers(-size, size, [(), (2,), (1,), (3, 1)][rng.integers(4)])
    return indices.tolist() if kind == 7 else np.asarray(indices, np.int32), 1


def random_case(seed):
    rng = np.random.default_rng(seed)
    while True:
        x = rng.normal(size=rng.choice([0, 1, 3, 4, 5], rng.integers(1, 5), p=[0.04, *[0.24] * 4]))
        key, axis = [], 0
        while axis < x.ndim and rng.random() < 0.9:
            if rng.random() < 0.15 and not any(entry is ... for entry in key):
                entry, used = ..., rng.integers(x.ndim - axis + 1)
            else:
                entry, used = random_entry(rng, x.shape[axis:])
            key, axis = [*key, entry], axis + used
        try:
            shape = x[tuple(key)].shape
        except IndexError:
            continue
        kept = shape[rng.integers(len(shape) + 1) :]
        return x, tuple(key), rng.normal(size=[n if rng.random() < 0.8 else 1 for n in kept])


def read_and_written(x, key, value):
    y = x.copy()
    y[key] = value
    return x[key], y


@pytest.mark.parametrize("seed", SEEDS)
def test_keys_mean_what_they_do_in_numpy(seed):
    x, key, value = random_case(seed)
    expected = read_and_written(x, key, value)
    assert_same(read_and_written(Tensor(x), key, Tensor(value)), expected)
    # As tensors, integers and masks are inputs of the graph.
    inputs = [Tensor(e) if isinstance(e, int | np.ndarray) else e for e in key]
    compiled = jit(lambda x, value, *key: read_and_written(x, key, value))
    assert_same(compiled(Tensor(x), Tensor(value), *inputs), expected)


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_keys_work_on_dynamic_sizes_in_batches_and_in_gradients(seed):
    x, key, value = random_case(seed)
    expected = read_and_written(x, key, value)

    def function(x, value):
        return read_and_written(x, key, value)

    results = evaluate(traced_graph(function, [x, value], dynamic=True), [x, value])
    assert_same(map(Tensor, results), expected)
    check_gradients(traced_graph(function, [x, value]), [x, value], order=1)
    batches = (Tensor(np.stack([operand, -operand])) for operand in (x, value))
    assert_same(jit(vmap(function))(*batches), [np.stack([y, -y]) for y in expected])


@pytest.mark.parametrize("step", [1, 2, -1, -2])
def test_traced_bounds_clamp_as_numpys_do(step):
    x = np.arange(4.0)
    cut = jit(lambda x, start, stop: x[start:stop:step])
    for start, stop in np.ndindex(13, 13):
        assert_same([cut(x, Tensor(start - 6), Tensor(stop - 6))], [x[start - 6 : stop - 6 : step]])


def write(x, i):
    x[i, 0] = 1.0
    return x


@pytest.mark.parametrize("index", [3, -4, [0, 3]])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, i: x[i],
        lambda x, i: x[[0], i],
        lambda x, i: ops.take_along_axis(x, i.reshape(1, -1), 1),
        write,
    ],
)
def test_an_index_out_of_range_is_an_error_and_never_reaches_a_neighbour(use, index):
    for mode in use, jit(use):
        with pytest.raises(Error, match="out of range"):
            mode(ops.zeros((3, 3)), Tensor(index))


def test_an_assignment_changes_that_tensor_alone():
    x = ops.zeros(3)
    same, view = x, x[:]
    x[1] = 5
    x[1:] += 1
    assert (same.tolist(), view.tolist()) == ([0, 6, 1], [0, 0, 0])


def test_assignments_inside_jit_reach_arguments_and_parameters():
    counts, x = Parameter([0, 0, 0]), ops.zeros(3)

    @jit
    def count(x, i):
        counts[i] += 1
        x[i] = 0.5

    for i in 0, 2, 2:
        count(x, Tensor(i))
    assert (counts.tolist(), x.tolist()) == ([1, 0, 2], [0.5, 0, 0.5])


def test_an_eager_gradient_follows_assignments():
    def function(x):
        y = ops.zeros(3)
        y[[0, 2]] = x * x
        y[y > 5] = 0
        return y

    assert grad(function)(Tensor([2.0, 3.0])).tolist() == [4, 0]


def test_filling_by_a_mask_can_be_batched():
    def rectify(x):
        y = x.copy()
        y[y < 0] = 0
        return y

    assert vmap(rectify)(Tensor([[1, -1], [-2, -3]])).tolist() == [[1, 0], [0, 0]]
