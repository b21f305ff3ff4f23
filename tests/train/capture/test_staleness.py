"""A compiled function follows the Python values that it reads, and seldom compiles again."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from mslite.train import Tensor, grad, jit, nn

X = Tensor([1.0, 2.0])
SCALE = 2.0


class Settings:
    shared = 1

    def __init__(self):
        self.inner = SimpleNamespace(mode="add", sizes=[1, 2])
        self.table, self.array, self._hidden = {"a": {"b": 1.0}}, np.ones(2, np.float32), 1

    @property
    def hidden(self):
        return self._hidden


CHANGES = {
    "string": lambda s: setattr(s.inner, "mode", "subtract"),
    "list item": lambda s: s.inner.sizes.__setitem__(0, 5),
    "list length": lambda s: s.inner.sizes.append(5),
    "nested dict": lambda s: s.table["a"].update(b=3.0),
    "array in place": lambda s: s.array.fill(4),
    "array rebound": lambda s: setattr(s, "array", np.zeros(2, np.float32)),
    "behind a property": lambda s: setattr(s, "_hidden", 7),
    "class attribute shadowed": lambda s: setattr(s, "shared", 9),
    "attribute added": lambda s: setattr(s, "extra", 9),
}


@pytest.mark.parametrize("change", CHANGES)
def test_objects(change):
    def function(x, s):
        y = x * sum(s.inner.sizes) * s.table["a"]["b"] * s.hidden * s.shared + s.array
        return y + getattr(s, "extra", 1) if s.inner.mode == "add" else -y

    compiled, settings = jit(function), Settings()
    before = compiled(X, settings).tolist()
    assert compiled(X, settings).tolist() == before
    assert len(compiled._graphs) == 1
    CHANGES[change](settings)
    assert compiled(X, settings).tolist() == function(X, settings).tolist() != before


def test_globals_and_closures_of_callees(monkeypatch):
    def helper(x):
        return x * SCALE + shift if x[0] > 0 else x

    shift, chosen, compiled = 0, helper, jit(lambda x: chosen(x))
    assert compiled(X).tolist() == [2, 4]
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert compiled(X).tolist() == [3, 6]
    shift = 1
    assert compiled(X).tolist() == [4, 7]
    chosen = abs
    assert compiled(X).tolist() == [1, 2]


def test_a_rebound_tensor_stops_compiling():
    class Net(nn.Cell):
        def construct(self, x):
            return x * weight + self.bias

    net = Net()
    compiled = jit(net)
    for step in range(6):
        weight, net.bias = Tensor([step, 1.0]), Tensor(step * 10.0)
        assert compiled(X).tolist() == [step * 11, 2 + step * 10]
    assert len(compiled._graphs) == 2
    weight = Tensor([[5.0]])
    assert compiled(X).tolist() == [[55, 60]]


def test_gradient_for_a_rebound_tensor():
    compiled = jit(lambda x: grad(lambda: x * weight * weight, None, weight)())
    for step in range(4):
        weight = Tensor([step, 1.0])
        assert compiled(X).tolist() == [2 * step, 4]


def test_what_is_only_written_does_not_recompile():
    calls, count, stats = [], 0, SimpleNamespace(n=0)

    @jit
    def function(x):
        nonlocal count
        calls.append(1)
        count += 1
        stats.n += 1
        return x * 2

    for _ in range(3):
        function(X)
    assert (calls, count, stats.n) == ([1], 1, 1)


def test_a_counter_that_is_read_stays_right():
    stats, counts = SimpleNamespace(n=0), {"n": 0}

    @jit
    def by_attribute(x):
        stats.n += 1
        return x * stats.n

    @jit
    def by_item(x):
        counts["n"] += 1
        return x * counts["n"]

    steps = iter([1, 2, 3])
    for function in by_attribute, by_item, jit(lambda x: x * next(steps)):
        assert [function(X).tolist()[0] for _ in range(3)] == [1, 2, 3]


def test_objects_of_one_call_are_not_watched():
    @dataclass
    class Box:
        value: object

    @jit
    def function(given):
        own = Box(1)
        own.value = own.value + 1
        given.value = given.value * own.value
        return given

    assert [function(Box(X)).value.tolist() for _ in range(2)] == [[2, 4]] * 2
    assert len(function._graphs) == 1
