"""Whole models on a GPU: what stays there, precision, limits."""

import gc
from dataclasses import replace

import numpy as np
import onnx
import pytest
from gpu.devices import assert_close
from gpu.networks import INPUTS, SOURCES, control, converted
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter
from mslite.lite.devices.parts import DevicePart
from mslite.lite.gpu.drivers.driver import TooManyThreadsError
from mslite.replay import check, record


def backend_of(interpreter):
    return interpreter._session._backend


def resident_bytes(interpreter):
    return sum(x.block.size for x, _ in backend_of(interpreter)._storage._weights.values())


def dense(size=256):
    text = f"(float[n, {size}] x) => (float[n, {size}] y) {{ y = MatMul(x, w) }}"
    return onnx_model(text, w=normal(size, size) / 16)


@pytest.mark.parametrize("name", ["image", "text"])
def test_ordinary_models_run_wholly_on_it(device, name):
    (part,) = Interpreter(converted(name), device=device)._session._schedule.parts()
    assert isinstance(part, DevicePart)


def test_control_flow_is_steered_by_the_host(device):
    interpreter = Interpreter(converted("control"), device=device, profile=True)
    interpreter.run(INPUTS["control"][0])
    products = [x for x in interpreter.layers if x.op == "MatMul"]
    assert [(x.kernel.split("_")[0], x.flops) for x in products] == [("few", 256), ("few", 512)]


def test_products_of_one_input_are_one_launch(device):
    interpreter = Interpreter(converted("text"), device=device, profile=True)
    interpreter.run(INPUTS["text"][0])
    assert [x.name for x in interpreter.layers if x.name in ("q", "k", "v")] == ["q"]


@pytest.mark.parametrize(("quant", "bits"), [("fp16", 16), ("w8", 8), ("dynamic", 8), ("w4", 4)])
def test_quantized_weights_stay_compressed(device, quant, bits):
    model = mslite.convert(dense(), quant=quant)
    interpreter = Interpreter(model, device=device)
    for rows in 1, 40:
        inputs = {"x": normal(rows, 256)}
        assert_close(interpreter.run(inputs), Interpreter(model).run(inputs))
    assert 1 <= resident_bytes(interpreter) / (256 * 256 * bits / 8) < 1.3
    assert interpreter.memory.arena_bytes < 4 * 256 * 256


def test_int8_layers_give_the_bits_of_the_cpu(device, tmp_path):
    np.savez(tmp_path / "x.npz", x=normal(8, 3, 12, 12))
    model = mslite.convert(SOURCES["image"], quant="int8", calibration=tmp_path / "x.npz")
    interpreter, inputs = Interpreter(model, device=device), {"x": normal(4, 3, 12, 12, seed=1)}
    assert_close(interpreter.run(inputs), Interpreter(model).run(inputs), 1e-6)
    assert "QuantizedConv" in {layer.op for layer in interpreter.layers}


def test_float16_halves_the_weights(device):
    model, inputs = mslite.convert(dense()), {"x": normal(40, 256)}
    interpreter = Interpreter(model, device=f"{device},float16")
    found, expected = interpreter.run(inputs), Interpreter(model).run(inputs)
    assert_close(found, expected, 1e-3)
    assert np.abs(found["y"] - expected["y"]).max() > 1e-4
    assert resident_bytes(interpreter) == 2 * 256 * 256


def test_weights_beyond_float16_fail_its_self_check(device):
    source = onnx_model(
        "(float[n, 8] x) => (float[n, 8] y) { y = MatMul(x, w) }", w=1e6 * normal(8, 8)
    )
    with pytest.raises(mslite.CheckError, match="leave out float16"):
        Interpreter(mslite.convert(source), device=f"{device},float16")


def test_weights_are_sent_once_and_old_shapes_are_dropped(device, monkeypatch):
    monkeypatch.setattr("mslite.lite.devices.parts._KEPT_SHAPES", 2)
    interpreter = Interpreter(converted("text"), device=device)
    held = []
    for length in [8, 9, 10] * 3:
        interpreter.run({"ids": np.zeros((1, length), np.int64)})
        gc.collect()
        held.append(resident_bytes(interpreter))
    assert held[3:6] == held[6:]
    weights = 4 * (50 * 64 + 3 * 64 * 64 + 64)
    assert weights < held[-1] <= weights + 4 * (9 + 10) * 64 + 64


def test_the_memory_limit(device):
    interpreter = Interpreter(converted("image"), device=device, memory_limit=200_000)
    with pytest.raises(mslite.Error, match="and the limit is 200000"):
        interpreter.run({"x": normal(8, 3, 64, 64)})
    interpreter.run({"x": normal(1, 3, 9, 9)})
    assert 0 < interpreter.memory.arena_bytes <= 200_000


def test_too_little_memory_is_an_error_that_it_recovers_from(device):
    backend = backend_of(interpreter := Interpreter(converted("image"), device=device))
    with pytest.raises(mslite.Error, match="has too little free memory"), backend._driver.active():
        backend._storage.arena(1 << 42)
    inputs = INPUTS["image"][0]
    assert_close(interpreter.run(inputs), Interpreter(converted("image")).run(inputs))


def test_a_tensor_beyond_32_bits_is_refused(device):
    text = "(float[n, 1] x) => (float[n, n] y) { t = Transpose(x)  y = MatMul(x, t) }"
    interpreter = Interpreter(mslite.convert(onnx_model(text)), device=device)
    with pytest.raises(mslite.Error, match=r"MatMul 'y': a GPU's tensor has at most \d+ elements"):
        interpreter.run({"x": normal(50_000, 1)})


@pytest.mark.parametrize("name", ["image", "text"])
def test_it_keeps_within_a_small_device(device, name):
    """Some drivers tell how many threads a kernel may have only once it is built."""
    backend = backend_of(interpreter := Interpreter(converted(name), device=device))
    hardware, build, sizes = backend._target.hardware, backend._driver.build, set()
    backend._target.hardware = replace(hardware, local_bytes=4096, tensor_formats=frozenset())
    backend._storage._kernels.clear()

    def build_small(kernels):
        if max(kernel.threads for kernel in kernels) > 32:
            raise TooManyThreadsError
        sizes.update(kernel.threads for kernel in kernels)
        return build(kernels)

    backend._driver.build, inputs = build_small, INPUTS[name][1]
    assert_close(interpreter.run(inputs), Interpreter(converted(name)).run(inputs))
    assert max(sizes) == 32


@pytest.mark.parametrize("to", ["int8", "int32", "int64", "uint64"])
def test_casts_out_of_range_agree_with_the_cpu(device, to):
    """ONNX leaves them open, but a self-check's seeded inputs can reach them."""
    number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(to))
    model = mslite.convert(
        onnx_model(f"(float[n] x) => ({to}[n] y) {{ y = Cast <to = {number}> (x) }}")
    )
    sizes = np.float32([300.7, 3e10, 2.0**63, 1.5e19, 2.5e19, 3e19, np.inf, np.nan])
    inputs = {"x": np.concatenate([sizes, -sizes])}
    assert_close(*(Interpreter(model, device=x).run(inputs) for x in (device, "cpu")))


def test_the_memory_limit_covers_masks_and_scans_but_not_the_self_check(device):
    text = """(float[n] x) => (float[1, 1] y) { size = Shape(x)  count = Squeeze(size)
        all = Range(zero, count, one)  line = Cast <to = 1> (all)  column = Unsqueeze(line, last)
        mask = Max(line, column)  seen = Mul(mask, x)  y = ReduceSum(seen) }"""
    numbers = {"zero": np.int64(0), "one": np.int64(1), "last": np.int64([1])}
    model = mslite.convert(onnx_model(text, **numbers))
    interpreter = Interpreter(model, device=device, memory_limit=2000)
    assert interpreter.run({"x": np.float32([1, 1])})["y"] == 3
    with pytest.raises(mslite.Error, match=r"need 800[0-9]{3} bytes, and the limit is 2000"):
        interpreter.run({"x": normal(100_000)})
    looping = Interpreter(converted("control"), device=device, memory_limit=110_000)
    looping.run(control(1000, 2, True))
    with pytest.raises(mslite.Error, match="need 128000 bytes"):
        looping.run(control(1000, 9, True))


def test_a_replay_check_names_the_device(device, tmp_path):
    np.savez(samples := tmp_path / "x.npz", x=normal(4, 256))
    model, half = mslite.convert(dense()), f"{device},float16"
    golden = record(model, samples)
    assert check(model, golden, device=half).passed
    result = check(model, golden, device=half, tolerance=1e-5, report=tmp_path / "report.html")
    assert result.diagnosis[0].startswith(f"Cause: the device '{half}'")
    page = (tmp_path / "report.html").read_text()
    assert f"device: {half}" in page
    assert "few_rows" in page
