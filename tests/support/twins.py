"""A cell against its twin in PyTorch, from the same weights."""

import numpy as np
from support.tools import require_module

from mslite.train import Tensor, jit, nn, value_and_grad
from mslite.train.core.trees import flatten, unflatten


def pytorch():
    torch = require_module("torch")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return torch


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def twins(name, *args, **options):
    def theirs(x):
        return pytorch().from_numpy(x) if isinstance(x, np.ndarray) else x

    module = getattr(pytorch().nn, name)(*args, **{k: theirs(x) for k, x in options.items()})
    return getattr(nn, name)(*args, **options), module


def assert_close(ours, theirs, name=""):
    expected = theirs.detach().numpy()
    assert ours.shape == expected.shape, name
    scale = max(np.abs(expected).max(initial=0), 0.1)
    np.testing.assert_allclose(
        np.asarray(ours), expected, 1e-4, 2e-5 * scale, equal_nan=False, err_msg=name
    )


def compare(cell, module, *args, training=True, **options):
    """Results, the gradients of all floats in `args` and of all weights, and the state after."""
    torch = pytorch()
    state = {k: x.clone() for k, x in module.state_dict().items() if k in cell.state_dict()}
    assert state or not list(module.parameters())
    for name, x in state.items():  # Ones and zeros would hide a mix-up.
        x += torch.rand_like(x) * 0.2
        module.state_dict()[name].copy_(x)

    arrays, structure = flatten((args, options), lambda x: isinstance(x, np.ndarray))
    count = len(flatten(args, lambda x: isinstance(x, np.ndarray))[0])
    varied = [i for i, x in enumerate(arrays[:count]) if x.dtype.kind == "f"]
    tensors = [torch.tensor(x, requires_grad=i in varied) for i, x in enumerate(arrays)]
    their_args, their_options = unflatten(structure, tensors)
    results, _ = flatten(module.train(training)(*their_args, **their_options), torch.is_tensor)
    slopes = [normal(*y.shape, seed=1) for y in results]
    weights = dict(module.named_parameters())
    sources = [*(tensors[i] for i in varied), *weights.values()]
    gradients = torch.autograd.grad(results, sources, list(map(torch.tensor, slopes)))
    assert list(weights) == [k for k, x in cell.parameters_dict().items() if x.requires_grad]

    def loss(*inputs):
        our_args, our_options = unflatten(structure, inputs)
        ys, _ = flatten(cell(*our_args, **our_options))
        return [y * slope for y, slope in zip(ys, slopes, strict=True)], ys

    step = value_and_grad(loss, varied or None, cell.trainable_params(), has_aux=True)
    for run in step, jit(step):
        cell.set_train(training).load_state_dict(state)
        (_, ys), found = run(*map(Tensor, arrays))
        names = ["result"] * len(ys) + [f"input {i}" for i in varied] + list(weights)
        for triple in zip([*ys, *flatten(found)[0]], [*results, *gradients], names, strict=True):
            assert_close(*triple)
        for name, x in cell.state_dict().items():
            assert_close(x, module.state_dict()[name], name)
