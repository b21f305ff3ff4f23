"""What only CUDA does: graphs, and arrays that never leave the GPU."""

import importlib
from dataclasses import replace

import numpy as np
import pytest
from gpu.devices import assert_close, require_device
from gpu.networks import INPUTS, converted
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter


@pytest.fixture
def cupy():
    require_device("cuda")
    return importlib.import_module("cupy")


def on_host(outputs):
    return {name: y.get() for name, y in outputs.items()}


def count_calls(monkeypatch, interpreter, *names):
    driver, calls = interpreter._session._backend._driver, []
    for name in names:
        method = getattr(driver, name)
        monkeypatch.setattr(driver, name, lambda *x, f=method: calls.append(x) or f(*x))
    return calls


@pytest.mark.parametrize("name", ["image", "text"])
def test_a_run_is_one_graph_and_no_copy(cupy, monkeypatch, name):
    interpreter, given = Interpreter(converted(name), device="cuda"), INPUTS[name][1]
    inputs = {key: cupy.asarray(x) for key, x in given.items()}
    for _ in range(2):
        interpreter.run(inputs)
    calls = count_calls(monkeypatch, interpreter, "launch", "download")
    found = interpreter.run(inputs)
    assert not calls
    assert_close(on_host(found), Interpreter(converted(name)).run(given))


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_inputs_are_read_where_they_lie(cupy, monkeypatch):
    interpreter, x = (
        Interpreter(converted("image"), device="cuda"),
        cupy.asarray(normal(2, 3, 9, 9)),
    )
    launches = count_calls(monkeypatch, interpreter, "launch")
    y = interpreter.run({"x": Foreign(x)})["y"]
    addresses = {buffer.ptr + offset for call in launches for buffer, offset in call[3]}
    assert {x.data.ptr, y.data.ptr, cupy.from_dlpack(y).data.ptr} <= addresses


def test_torch_tensors_pass_in_and_out(cupy):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    x = normal(2, 3, 9, 9)
    found = Interpreter(converted("image"), device="cuda").run({"x": torch.from_numpy(x).cuda()})
    outputs = {name: torch.from_dlpack(y).cpu().numpy() for name, y in found.items()}
    assert_close(outputs, Interpreter(converted("image")).run({"x": x}))


def test_views_streams_and_many_addresses(cupy):
    cpu, interpreter = (Interpreter(converted("image"), device=x) for x in ("cpu", "cuda"))
    rows = normal(40, 3, 9, 9)
    with cupy.cuda.Stream(non_blocking=True):
        whole = cupy.asarray(rows)
        cuts = [slice(n, n + 1) for n in range(40)] * 3 + [slice(0, 9, 2), slice(0)]
        found = [interpreter.run({"x": whole[cut]}) for cut in cuts]
    for outputs, cut in zip(found, cuts, strict=True):
        assert_close(on_host(outputs), cpu.run({"x": rows[cut]}))


def test_the_caller_owns_outputs_on_the_gpu(cupy):
    text = """(float[2, 2] x, float[2, 2] h)
        => (float[2, 2] y, float[2, 2] same, float[2, 2] next) {
        y = MatMul(x, h)  same = Identity(x)  next = Identity(y) }"""
    model = mslite.convert(onnx_model(text), state={"h": "next"})
    interpreter, x = Interpreter(model, device="cuda"), cupy.asarray(normal(2, 2))
    interpreter.reset({"h": np.eye(2, dtype="f")})
    outputs = interpreter.run({"x": x})
    kept = interpreter.run({"x": x})["y"]
    for y in outputs.values():
        y[...] = 0
    np.testing.assert_array_equal(x.get(), normal(2, 2))
    kept[...] = 0
    assert_close(interpreter.state, {"h": normal(2, 2) @ normal(2, 2)})
    last = interpreter.run({"x": x})["y"]
    interpreter.close()
    assert_close({"y": last.get()}, {"y": np.linalg.matrix_power(normal(2, 2), 3)})


def test_arrays_of_another_type_or_for_the_cpu_are_refused(cupy):
    x = cupy.asarray(normal(1, 3, 9, 9))
    with pytest.raises(mslite.Error, match="has type float64, but the model expects float32"):
        Interpreter(converted("image"), device="cuda").run({"x": x.astype(float)})
    with pytest.raises(mslite.Error, match="input 'x' is not an array"):
        Interpreter(converted("image")).run({"x": x})


@pytest.mark.parametrize("name", ["image", "text"])
def test_the_way_of_older_gpus(cupy, name):
    """No overlapped launches and no TF32, but cuBLAS, all inside a graph."""
    interpreter = Interpreter(converted(name), device="cuda")
    backend, inputs = interpreter._session._backend, INPUTS[name][1]
    backend._driver.overlaps = False
    backend._target.hardware = replace(
        backend._target.hardware, units=0.001, tensor_formats=frozenset()
    )
    for _ in range(3):
        assert_close(interpreter.run(inputs), Interpreter(converted(name)).run(inputs))
    assert "cublas" in {layer.kernel for layer in interpreter.layers}


def test_a_gpu_that_is_not_there(cupy):
    with pytest.raises(mslite.Error, match="there is no device 'cuda:99'"):
        Interpreter(converted("image"), device="cuda:99")


def test_a_growing_state_leaves_no_old_buffers_behind(cupy):
    interpreter = Interpreter(converted("cache"), device="cuda")
    for _ in range(60):
        interpreter.run({"x": normal(4096, 1, 8)})
    assert interpreter._session._backend._driver._pool.total_bytes() < 5 * 60 * 4096 * 8 * 4
