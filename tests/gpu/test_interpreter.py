"""What every back end must do: the GPUs', and the example plug-in."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu.devices import assert_close
from gpu.networks import INPUTS, SOURCES, control, converted, ids
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter, Model
from mslite.lite.devices.parts import DevicePart
from mslite.replay import check, record

pytestmark = pytest.mark.filterwarnings("ignore:.* run on the CPU, not on 'example'")


@pytest.mark.parametrize("name", INPUTS)
def test_it_gives_the_answers_of_the_cpu_as_shapes_change(any_device, name):
    model = converted(name)
    cpu, interpreter = Interpreter(model), Interpreter(model, device=any_device)
    assert (interpreter.inputs, interpreter.outputs) == (cpu.inputs, cpu.outputs)
    # The second run of a shape is recorded, and the third replayed.
    for inputs in INPUTS[name] * 3:
        assert_close(interpreter.run(inputs), cpu.run(inputs))


def test_a_replay_sees_new_values_and_leaves_earlier_outputs_alone(any_device):
    cpu, interpreter = (Interpreter(converted("image"), device=x) for x in ("cpu", any_device))
    batches = [{"x": normal(2, 3, 9, 9, seed=seed)} for seed in range(5)]
    for found, inputs in zip(list(map(interpreter.run, batches)), batches, strict=True):
        assert_close(found, cpu.run(inputs))
        assert all(y.flags.writeable and y.flags.owndata for y in found.values())


def test_outputs_that_are_inputs_constants_or_each_other_are_copies(any_device):
    text = """(float[2, 2] x)
        => (float[2, 2] y, float[4] flat, float[2, 2] same, float[2, 2] fixed) {
        y = MatMul(x, w)  flat = Reshape(y, four)  same = Identity(x)  fixed = Identity(w) }"""
    model = mslite.convert(onnx_model(text, w=normal(2, 2), four=np.int64([4])))
    interpreter, inputs = Interpreter(model, device=any_device), {"x": normal(2, 2, seed=1)}
    for y in interpreter.run(inputs).values():
        assert y.all()
        y[...] = 0
    assert_close(interpreter.run(inputs), Interpreter(model).run({"x": normal(2, 2, seed=1)}))


def test_streaming_state(any_device):
    both = [Interpreter(converted("cache"), device=x) for x in (any_device, "cpu")]
    assert both[0].state == {}
    for start in None, {"past": normal(2, 3, 8)}:
        for interpreter in both:
            interpreter.reset(start)
        for seed in range(3):
            assert_close(*(x.run({"x": normal(2, 1, 8, seed=seed)}) for x in both))
        with pytest.raises(mslite.Error):  # A failed run leaves the state as it was.
            both[0].run({"x": normal(3, 1, 8)})
        both[0].self_check()
        assert_close(*(x.state for x in both))
    with pytest.raises(mslite.Error, match=r"'past' is float32\[2, 3\]"):
        both[0].reset({"past": normal(2, 3)})


def test_bad_inputs_are_refused_and_do_no_harm(any_device):
    image, text = (Interpreter(converted(x), device=any_device) for x in ("image", "text"))
    with pytest.raises(mslite.Error, match=r"input 'x' is float32\[1, 4, 9, 9\], but the model"):
        image.run({"x": normal(1, 4, 9, 9)})
    with pytest.raises(mslite.Error, match=r"MaxPool .* window"):
        image.run({"x": normal(1, 3, 1, 1)})
    for _ in range(3):
        with pytest.raises(mslite.Error, match=r"Gather 'words': an index is out of range"):
            text.run({"ids": ids(1, 7) + 50})
        inputs = {"ids": ids(1, 7)}
        assert_close(text.run(inputs), Interpreter(converted("text")).run(inputs))


def test_a_wrong_result_is_reported_at_first_use_and_never_served(any_device, monkeypatch):
    run = DevicePart.__call__

    def slightly_wrong(self, inputs):
        return [y * np.float32(1.01) for y in map(np.asarray, run(self, inputs))]

    model = Model(bytes(converted("image")))
    with monkeypatch.context() as patch:
        patch.setattr(DevicePart, "__call__", slightly_wrong)
        for _ in range(2):
            with pytest.raises(mslite.CheckError, match=f"failed on '{any_device}': layer '"):
                Interpreter(model, device=any_device)
    interpreter = Interpreter(model, device=any_device)
    monkeypatch.setattr(DevicePart, "__call__", slightly_wrong)
    with pytest.raises(mslite.CheckError):
        interpreter.self_check()


def test_a_model_without_a_self_check_says_so(any_device):
    text = "(float[2, 2] x) => (float[2, 2] y) { r = RandomNormalLike(x)  y = MatMul(x, r) }"
    with pytest.warns(UserWarning, match="go unchecked, as the model has no self-check"):
        interpreter = Interpreter(mslite.convert(onnx_model(text), verify=False), device=any_device)
    first, second = (interpreter.run({"x": normal(2, 2)})["y"] for _ in range(2))
    assert (first != second).all()


def test_a_device_that_would_do_nothing_is_an_error(any_device):
    text = "(float[4] x) => (int64[2] at) { unused, at = TopK(x, two) }"
    model = mslite.convert(onnx_model(text, two=np.int64([2])))
    with pytest.raises(mslite.Error, match=f"no layer can run on '{any_device}' \\(ArgSort"):
        Interpreter(model, device=any_device)


def test_a_product_that_stays_on_the_cpu_is_a_warning(any_device):
    text = """(float[2, 2] x) => (double[2, 2] y) {
        a = MatMul(x, x)  b = Cast <to = 11> (a)  y = MatMul(b, b) }"""
    with pytest.warns(UserWarning, match=r"1 of the heavy layers run on the CPU.*MatMul 'y'"):
        Interpreter(mslite.convert(onnx_model(text)), device=any_device)


def test_threads_share_an_interpreter_or_have_their_own(any_device):
    model, batches = converted("text"), [{"ids": ids(1, 5 + n % 3)} for n in range(12)]
    shared = Interpreter(model, device=any_device)

    def run(n):
        return (shared if n % 3 else Interpreter(model, device=any_device)).run(batches[n])

    with ThreadPoolExecutor(3) as pool:
        for found, inputs in zip(pool.map(run, range(12)), batches, strict=True):
            assert_close(found, Interpreter(model).run(inputs))


def test_an_endless_loop_can_be_cancelled(any_device):
    source = type(SOURCES["control"])()
    source.CopyFrom(SOURCES["control"])
    next(x for x in source.graph.initializer if x.name == "three").raw_data = b"\x7f" * 8
    interpreter = Interpreter(mslite.convert(source), device=any_device)
    threading.Timer(0.3, interpreter.cancel).start()
    with pytest.raises(mslite.Error, match="cancelled"):
        interpreter.run(control(1, 2**62, True))
    assert interpreter.run(control(1, 2, True))["steps"].shape == (2, 1, 8)


def test_use_after_close_is_an_error(any_device):
    with Interpreter(converted("sorted"), device=any_device) as interpreter:
        interpreter.prepare(INPUTS["sorted"][0])
    interpreter.close(), interpreter.cancel()
    with pytest.raises(mslite.Error, match="closed"):
        interpreter.run(INPUTS["sorted"][0])


def test_commands(any_device, cli, tmp_path):
    model, samples = str(tmp_path / "net.msl"), str(tmp_path / "x.npz")
    converted("sorted").save(model)
    np.savez(samples, x=normal(6, 8))
    on_device = "--device", any_device

    assert cli("run", model, samples, "-o", str(tmp_path / "y.npz"), *on_device).status == 0
    with np.load(tmp_path / "y.npz") as found:
        assert_close(dict(found), Interpreter(model).run({"x": normal(6, 8)}))
    timed = cli("bench", model, samples, "--runs", "2", "--profile", "--json", *on_device).json
    assert timed["device"] == any_device
    assert {"ArgSort"} < {layer["op"] for layer in timed["layers"]}
    assert f"passed on '{any_device}'" in cli("replay", "check", model, *on_device).out
    assert check(model, record(model, samples), device=any_device).passed

    facts = cli("inspect", model, "--json", *on_device).json["device"]
    assert facts["parts"] == ["device", "cpu", "device"]
    places = {(x["op"], x["on"]) for x in facts["layers"]}
    assert places >= {("MatMul", any_device), ("ArgSort", "cpu"), ("NonZero", "cpu")}
    assert "its shape depends on the data" in cli("inspect", model, *on_device).out
