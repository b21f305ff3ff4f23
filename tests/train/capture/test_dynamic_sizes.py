"""Control flow on sizes that are known only when an exported model runs."""

import numpy as np
import pytest

import mslite
from mslite.export import export
from mslite.lite import Interpreter
from mslite.train import Tensor, ops


def compares_sizes(x):
    assert x.shape == (len(x), 2)
    if x.shape[0] == 1:
        return x
    if len(x) % 2 and x.shape != (5, 2):
        x = x * max(len(x), 4)
    return x + x / len(x)


def walks_rows(x):
    state, outputs = ops.zeros(2), []
    for i, row in enumerate(x):
        state = ops.tanh(state + row * i)
        outputs.append(state)
    return ops.stack(outputs) + x


def counts_to_a_size(x):
    for i in range(x.shape[0] - 1):
        if x[i, 0] > 1:
            break
        x = x + x[i + 1]
    while abs(x).max() < 10:
        x = x * 2
    return x + sum(x)


def branches_differ_in_length(x):
    return x[x[:, 0] > 0] if x[0, 0] > 0 else x


@pytest.mark.parametrize(
    "function", [compares_sizes, walks_rows, counts_to_a_size, branches_differ_in_length]
)
def test_exported_control_flow(function, tmp_path):
    path = tmp_path / "model.mir"
    export(function, Tensor(np.ones((4, 2))), path, dynamic_axes={"x": {0: "rows"}})
    mslite.convert(path).save(tmp_path / "model.msl")
    interpreter = Interpreter(tmp_path / "model.msl")
    for rows in range(1, 7):
        x = np.random.default_rng(rows).normal(size=(rows, 2)).astype(np.float32)
        (found,) = interpreter.run({"x": x}).values()
        np.testing.assert_allclose(found, function(Tensor(x)).numpy(), rtol=1e-5, atol=1e-6)
