import os
import signal
import threading

import numpy as np
import pytest
from support.models import normal, onnx_model, run_onnxruntime

import mslite
from mslite.cli import main
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter

CELL = """(float[batch, 3] h, float[batch, 3] x) => (float[batch, 3] next_h, float[batch, 3] y) {
    mixed = MatMul(h, w)
    total = Add(mixed, x)
    next_h = Tanh(total)
    y = Add(next_h, h)
}"""
CACHE = """(float[batch, tokens, 2] x, float[batch, past, 2] past_k, float[batch, past, 2] past_v)
    => (float[batch, 1, 2] y, float[batch, total, 2] new_k, float[batch, total, 2] new_v) {
    negated = Neg(x)
    new_k = Concat<axis = 1>(past_k, x)
    new_v = Concat<axis = 1>(past_v, negated)
    y = ReduceMax<axes = [1]>(new_k)
}"""
ENDLESS = """(bool go, float[2] x) => (float[2] y) {
    y = Loop("", go, x) <body = body (int64 i, bool c, float[2] a) => (bool d, float[2] b) {
        d = Identity(c)
        b = Identity(a)
    }>
}"""


@pytest.fixture(scope="module")
def cell():
    return onnx_model(CELL, w=normal(3, 3))


def test_a_state_follows_the_caller_feeding_it_back(cell):
    interpreter = Interpreter(mslite.convert(cell, state={"h": "next_h"}))
    assert [port.name for port in interpreter.inputs + interpreter.outputs] == ["x", "y"]
    assert interpreter.state == {}
    for batch in 2, 5:
        h = np.zeros((batch, 3), np.float32)
        for step in range(4):
            x = normal(batch, 3, seed=step)
            h, y = run_onnxruntime(cell, {"x": x, "h": h}).values()
            np.testing.assert_allclose(interpreter.run({"x": x})["y"], y, atol=1e-6)
        np.testing.assert_allclose(interpreter.state["h"], h, atol=1e-6)
        interpreter.reset()


def test_a_saved_state_resumes_and_survives_a_failed_run(cell):
    model = mslite.convert(cell, state={"h": "next_h"})
    first, second, x = Interpreter(model), Interpreter(model), {"x": normal(2, 3)}
    first.run(x)
    second.reset(first.state)
    with pytest.raises(mslite.Error, match="broadcast"):
        second.run({"x": normal(3, 3)})
    with pytest.raises(mslite.Error, match=r"input 'h' is float32\[2, 4\]"):
        second.reset({"h": normal(2, 4)})
    with pytest.raises(mslite.Error, match="no state 'x'"):
        second.reset(x)
    np.testing.assert_array_equal(first.run(x)["y"], second.run(x)["y"])


def test_only_a_successful_run_starts_a_state(cell):
    interpreter = Interpreter(mslite.convert(cell, state={"h": "next_h"}), memory_limit=4096)
    interpreter.prepare({"x": normal(4, 3)})
    with pytest.raises(mslite.Error, match="memory limit"):
        interpreter.run({"x": normal(200, 3)})
    assert interpreter.state == {}
    assert interpreter.run({"x": normal(2, 3)})["y"].shape == (2, 3)
    with pytest.raises(mslite.Error, match="'h' is a streaming state"):
        interpreter.run({"x": normal(2, 3), "h": normal(2, 3)})


def test_bench_times_every_run_from_a_fresh_state(tmp_path, capsys):
    text = CACHE.replace("y = ReduceMax<axes = [1]>(new_k)", "y = Concat<axis = 2>(new_k, x)")
    mslite.convert(onnx_model(text), state={"past_*": "new_*"}, verify=False).save(tmp_path / "m")
    main(["bench", str(tmp_path / "m"), "--runs", "3"])
    assert "3 runs" in capsys.readouterr().out


def test_a_cache_starts_empty_and_grows(tmp_path):
    source, target = tmp_path / "cache.onnx", tmp_path / "cache.msl"
    source.write_bytes(onnx_model(CACHE).SerializeToString())
    main(["convert", str(source), "-o", str(target), "--state", "past_*=new_*"])
    (graph,), _ = read_model(np.fromfile(target, np.uint8))
    assert [port.state for port in graph.inputs] == ["", "new_k", "new_v"]
    interpreter, x = Interpreter(target), normal(2, 9, 2) - 5
    for start, stop in (0, 4), (4, 5), (5, 9):
        y = interpreter.run({"x": x[:, start:stop]})["y"]
        np.testing.assert_array_equal(y, x[:, :stop].max(1, keepdims=True))
    np.testing.assert_array_equal(interpreter.state["past_v"], -x)


def test_states_that_feed_each_other_advance_together():
    delay = """(float[1] x, float[1] a, float[1] b) => (float[1] y, float[1] a2, float[1] b2) {
        y = Identity(b)  a2 = Identity(x)  b2 = Identity(a)
    }"""
    interpreter = Interpreter(mslite.convert(onnx_model(delay), state={"a": "a2", "b": "b2"}))
    assert [interpreter.run({"x": [n]})["y"].item() for n in range(1, 6)] == [0, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"k": "new_k"}, "no input 'k'"),
        ({"past_*": "present_*"}, "no output 'present_k'"),
        (["past_k"], "is no state"),
    ],
)
def test_a_wrong_binding_is_refused(state, message):
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(onnx_model(CACHE), state=state)


@pytest.mark.parametrize("by_signal", [False, True])
def test_an_endless_run_can_be_stopped_and_the_interpreter_used_again(by_signal):
    interpreter, x = Interpreter(mslite.convert(onnx_model(ENDLESS), verify=False)), normal(2)
    stop = (lambda: os.kill(os.getpid(), signal.SIGINT)) if by_signal else interpreter.cancel
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, stop)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt if by_signal else mslite.Error):
            interpreter.run({"go": True, "x": x})
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    np.testing.assert_array_equal(interpreter.run({"go": False, "x": x})["y"], x)
