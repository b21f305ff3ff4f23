"""grad, vmap, jit and their relatives, against calculus and against each other."""

import copy
import dataclasses
import itertools
import threading

import numpy as np
import pytest
from support.models import normal

import mslite
from mslite.train import (
    Parameter,
    Tensor,
    custom_gradient,
    grad,
    jit,
    nn,
    ops,
    recompute,
    set_seed,
    stop_gradient,
    value_and_grad,
    vmap,
)
from mslite.train.core import eager

both_modes = pytest.mark.parametrize("mode", [lambda f: f, jit], ids=["eager", "jit"])


def assert_close(found, expected):
    np.testing.assert_allclose(found.numpy(), expected, rtol=2e-5, atol=2e-6)


@pytest.fixture
def native_calls(monkeypatch):
    calls, run = [], mslite.lite.Interpreter.run
    monkeypatch.setattr(
        mslite.lite.Interpreter, "run", lambda self, x: calls.append(self) or run(self, x)
    )
    return calls


class Scale(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = Parameter([2.0, 3.0])
        self.offset = 0.0

    def construct(self, x):
        return x * self.weight * (10 if self.training else 1) + self.offset


@both_modes
def test_derivatives_of_any_order(mode):
    function = ops.sin
    for order in range(1, 5):
        function = grad(function)
        assert_close(mode(function)(Tensor(0.3)), np.sin(0.3 + order * np.pi / 2))


@pytest.mark.parametrize("order", list(itertools.permutations([grad, jit, vmap, recompute])))
def test_transforms_compose_in_every_order(order):
    x = normal(3, 4)

    def function(x):
        return ops.tanh(x) * x

    for transform in order:
        function = transform(function)
    assert_close(function(Tensor(x)), np.tanh(x) + x / np.cosh(x) ** 2)


@both_modes
def test_hessian_matches_the_formula(mode):
    a, x = normal(3, 3), normal(3)
    slope = grad(lambda x: ops.exp(x @ Tensor(a)).sum())
    rows = vmap(lambda direction: grad(lambda x: (slope(x) * direction).sum())(Tensor(x)))
    assert_close(mode(rows)(ops.eye(3)), a * np.exp(x @ a) @ a.T)


@both_modes
def test_an_inner_gradient_does_not_see_the_outer_variable_as_its_own(mode):
    assert_close(mode(grad(lambda x: x * grad(lambda y: x + y)(x)))(Tensor(5.0)), 1)


@both_modes
def test_per_sample_gradients_of_a_network_match_a_loop(mode):
    set_seed(0)
    net = nn.SequentialCell(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.Flatten(), nn.Dense(27, 4))
    x, labels = normal(5, 2, 5, 5), np.array([0, 3, 1, 2, 3])
    gradient = grad(
        lambda x, label: nn.CrossEntropyLoss()(net(x[None]), label[None]),
        None,
        net.trainable_params(),
    )
    found = mode(vmap(gradient))(x, labels)
    for row in range(5):
        for each, expected in zip(
            found, gradient(Tensor(x[row]), Tensor(labels[row])), strict=True
        ):
            assert_close(each[row], expected.numpy())


@both_modes
def test_gradients_for_positions_weights_and_containers(mode):
    net = Scale()

    def function(pair, z, unused):
        return net(pair["x"] * pair["y"][0]).sum() * z, "note", z + 1

    differentiate = value_and_grad(function, (0, 2), net.trainable_params(), has_aux=True)
    pair = {"x": Tensor([1.0, 2.0]), "y": [Tensor(4.0)]}
    (loss, note, more), ((of_pair, of_unused), (of_weight,)) = mode(differentiate)(
        pair, Tensor(2.0), 1.5
    )
    assert (loss.item(), note, more.item(), of_unused.item()) == (64, "note", 3, 0)
    assert_close(of_pair["x"], [16, 24])
    assert_close(of_pair["y"][0], 16)
    assert_close(of_weight, [8, 16])


def test_weights_get_gradients_through_a_jitted_cell(native_calls):
    net = Scale()
    compiled = jit(net)
    (found,) = grad(lambda x: compiled(x), None, [net.weight])(Tensor([5.0, 7.0]))
    assert_close(found, [5, 7])


@both_modes
def test_stop_gradient(mode):
    assert_close(mode(grad(lambda x: x * stop_gradient(x)))(Tensor(3.0)), 3)


@custom_gradient
def rounded(x, step):
    return ops.round(x / step) * step, lambda dy: (dy * ops.cos(x), None)


@both_modes
def test_a_custom_gradient_holds_under_vmap_and_a_second_derivative(mode):
    x, step = normal(4), Tensor(0.5)
    assert_close(mode(rounded)(x, step), np.round(x * 2) / 2)
    assert_close(mode(grad(vmap(rounded, (0, None))))(x, step), np.cos(x))
    assert_close(mode(vmap(grad(grad(rounded)), (0, None)))(x, step), -np.sin(x))


@both_modes
def test_a_custom_gradient_refuses_to_drop_a_weights_gradient(mode):
    net = Scale()
    hidden = custom_gradient(lambda x: (net(x), lambda dy: dy))
    with pytest.raises(mslite.Error, match="pass it as an argument"):
        mode(grad(hidden, None, [net.weight]))(Tensor([1.0, 2.0]))


@both_modes
def test_recompute_draws_the_same_dropout_and_updates_statistics_once(mode):
    def run(wrap):
        set_seed(1)
        block = nn.SequentialCell(nn.Dense(6, 6), nn.BatchNorm1d(6), nn.Dropout(0.5), nn.Tanh())
        block.set_train()
        gradients = mode(grad(wrap(block), None, block.trainable_params()))(Tensor(normal(8, 6)))
        return [*gradients, *block.parameters_dict().values()]

    for found, expected in zip(run(recompute), run(lambda f: f), strict=True):
        assert_close(found, expected.numpy())


def test_recompute_needs_less_memory(native_calls):
    layers = [nn.Dense(32, 32) for _ in range(16)]
    weights = [x for layer in layers for x in layer.trainable_params()]

    def arena_bytes(wrap):
        def block(x, first):
            for layer in layers[first : first + 4]:
                x = ops.tanh(layer(x))
            return x

        def function(x):
            for first in range(0, 16, 4):
                x = wrap(block)(x, first)
            return x

        jit(grad(function, None, weights))(normal(2048, 32))
        return native_calls[-1].memory.arena_bytes

    assert arena_bytes(recompute) < 0.7 * arena_bytes(lambda f: f)


def test_a_training_step_is_one_native_call_and_compiles_once(native_calls):
    net = nn.SequentialCell(nn.Dense(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Dense(8, 1))
    optimizer = nn.Adam(net.set_train().trainable_params(), learning_rate=0.05)
    x = normal(32, 4)
    loss_and_gradients = value_and_grad(lambda x: (net(x) ** 2).mean(), None, optimizer.parameters)

    @jit
    def step(x):
        loss, gradients = loss_and_gradients(x)
        optimizer(gradients)
        return loss

    native_calls.clear()
    losses = [step(x).item() for _ in range(30)]
    assert len(native_calls) == 30
    assert len(set(native_calls)) == 1
    assert losses[-1] < losses[0] / 5


def test_jit_follows_what_changes_between_calls():
    net, x = Scale(), Tensor([1.0, 1.0])
    compiled = jit(net)
    assert_close(compiled(x), [2, 3])
    net.weight.assign([4, 5])
    assert_close(compiled(x), [4, 5])
    assert_close(compiled(x) * 10, jit(net.set_train())(x).numpy())
    assert_close(compiled(x), [40, 50])
    net.offset = 1.0
    assert_close(compiled(x), [41, 51])
    net.weight = Parameter([0.0, 1.0])
    assert_close(compiled(x), [1, 11])


def test_a_small_integer_tensor_is_an_input_and_not_a_constant():
    counter = Parameter([1])
    add = jit(lambda n: counter.assign(counter + n) * 1)
    assert [add(Tensor([n])).item() for n in (1, 5)] == [2, 7]


def test_equal_python_values_of_other_types_get_their_own_graphs():
    kind = jit(lambda x, flag: (x, type(flag)))
    assert [kind(Tensor(0.0), flag)[1] for flag in (1, True, 1.0)] == [int, bool, float]


def test_jit_warns_when_it_keeps_compiling():
    scale = jit(lambda x, factor: x * factor)
    with pytest.warns(UserWarning, match="pass numbers that change as tensors"):
        found = [scale(Tensor(1.0), float(n)).item() for n in range(40)]
    assert found == list(range(40))


@both_modes
def test_assigning_to_an_argument_reaches_the_caller(mode):
    def clear(x):
        x[0] = 0

    x = Tensor([1.0, 2.0])
    mode(clear)(x)
    assert x.tolist() == [0, 2]


def test_jit_takes_methods_and_dataclasses_and_survives_a_copy():
    @dataclasses.dataclass(frozen=True)
    class Batch:
        x: Tensor
        name: str

    class Net(Scale):
        @jit
        def construct(self, batch):
            return Batch(batch.x * self.weight, batch.name)

    first = Net()
    first.inner = jit(Scale())
    second = copy.deepcopy(first)
    for x in second.trainable_params():
        x.assign([0, 1])
    batch = Batch(Tensor([1.0, 1.0]), "a")
    assert [net(batch).x.tolist() for net in (first, second)] == [[2, 3], [0, 1]]
    assert [net.inner(batch.x).tolist() for net in (first, second)] == [[2, 3], [0, 1]]


@both_modes
def test_vmap_axes(mode):
    a, b = normal(3, 5), normal(3)
    product, shared = mode(vmap(lambda a, b: (a * b, b), (-1, None), (1, 0)))(a, b)
    assert_close(product, a * b[:, None])
    assert_close(shared, np.tile(b, (5, 1)))


def test_each_example_draws_its_own_numbers():
    draw = vmap(lambda x: x + ops.rand((4,)))
    rows = np.concatenate([draw(np.zeros((3, 4))).numpy() for _ in range(2)])
    assert len(np.unique(rows)) == 24


def test_threads_trace_and_differentiate_on_their_own():
    results = {}

    def work(n):
        results[n] = [mode(grad(lambda x: x**n))(Tensor(2.0)).item() for mode in (jit, recompute)]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(2, 6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: [pytest.approx(n * 2 ** (n - 1))] * 2 for n in range(2, 6)}


def test_eager_mode_shows_values_inside_a_gradient():
    seen = []

    def function(x):
        seen.append((x * 2).item())
        return x * x

    assert grad(function)(3.0).item() == 6
    assert seen == [6]


def test_an_observer_sees_the_layers_inside_jit():
    net, sources = nn.SequentialCell(nn.Dense(2, 2), nn.Tanh()), []
    with eager.observed(lambda node: sources.append(node.source)):
        jit(net)(normal(1, 2))
    assert list(dict.fromkeys(sources)) == ["0", "1"]


def leak():
    kept = []
    jit(lambda x: kept.append(x + 1) or x)(Tensor(1.0))
    return kept[0] + 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: grad(ops.sin)(Tensor([1, 2])), "only floats have gradients"),
        (lambda: grad(ops.sin, 2)(1.0), "grad_position is 2"),
        (lambda: grad(lambda x: x.item())(1.0), "returns no float tensor"),
        (lambda: grad(ops.sin, None, Scale()), "trainable_params"),
        (lambda: grad(ops.sin, has_aux=True)(1.0), "the loss and something more"),
        (lambda: jit(lambda x: x.numpy())(Tensor(1.0)), "not known inside jit"),
        (lambda: jit(lambda x: nn.Dense(2, 2)(x))(normal(1, 2)), "__init__"),
        (lambda: jit(3), "takes a function"),
        (lambda: vmap(ops.add)(normal(2), normal(3)), r"differ in size: \[2, 3\]"),
        (lambda: vmap(ops.sin, 1)(normal(2)), "has no axis 1"),
        (lambda: vmap(Parameter(0.0).assign)(normal(2)), "each example assigns"),
        (lambda: Parameter([1.0]).assign([1, 2]), r"shape \(2,\)"),
        (lambda: Tensor(["a"]), "booleans, integers or floats"),
        (lambda: Tensor([[1], [2, 3]]), "cannot make a tensor"),
        (lambda: bool(Tensor([1, 2])), "is not one number"),
        (lambda: Tensor(normal(2, 3)) @ Tensor(normal(2, 3)), r"\(2, 3\)"),
        (leak, "after that has ended"),
    ],
)
def test_a_mistake_names_its_cause_and_the_line(mistake, message):
    with pytest.raises(mslite.Error, match=message) as caught:
        mistake()
    assert f"At {__file__}:" in str(caught.value)


@both_modes
def test_a_shape_mistake_names_the_layer_and_the_line_that_calls_it(mode):
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.head = nn.Dense(4, 2)

        def construct(self, x):
            return self.head(x)  # the mistake

    with pytest.raises(mslite.Error, match=r"(?s)'head'.*:\d+: return self.head\(x\)  # the mis"):
        mode(Net())(normal(1, 3))


@both_modes
def test_vmap_explains_results_of_different_shapes(mode):
    with pytest.raises(mslite.Error, match=r"examples of a vmap.*different shapes"):
        mode(vmap(lambda x: x[x > 0]))(Tensor([[1.0, 2.0], [1.0, -1.0]]))


def test_an_eager_loop_and_its_gradient_are_compiled_once():
    lstm, x = nn.LSTM(2, 3), normal(4, 1, 2)
    slope = grad(lambda x: lstm(x)[0])
    slope(x)
    compiled = eager._control_program_of.cache_info().misses
    np.testing.assert_allclose(slope(2 * x), jit(slope)(2 * x), 1e-4, 1e-6)
    assert eager._control_program_of.cache_info().misses == compiled


def test_eager_branches_that_differ_in_a_constant_or_an_operand_share_no_program():
    def chosen(k, is_swapped):
        def branch(x, y):
            a, b = (y, x) if is_swapped else (x, y)
            return (a - b) * k if x + y > 0 else x

        return vmap(branch)(Tensor([3.0]), Tensor([1.0])).item()

    assert [chosen(2, False), chosen(3, False), chosen(3, True)] == [4, 6, -6]
