"""A plug-in's mistakes become errors, and its device is always released."""

import gc

import numpy as np
import pytest
from gpu.networks import converted
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter, Model
from mslite.lite.devices import Backend

pytestmark = pytest.mark.filterwarnings("ignore:.* run on the CPU, not on")


@pytest.fixture
def install(monkeypatch):
    """A back end for products, which passes its results through `spoil`. Gives its history."""

    def with_flaw(spoil):
        history = []

        class Faulty(Backend):
            options = frozenset(["float16"])

            def __init__(self, request):
                history.append("open")

            def declines(self, node):
                return None if node.op.name == "MatMul" else "no product"

            def run(self, node, *inputs):
                return spoil(node.op.reference(*inputs))

            def close(self):
                history.append("close")

        monkeypatch.setattr("mslite.lite.devices.opening._backend_named", lambda name: Faulty)
        return history

    return with_flaw


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y: y.astype(np.float16), r"gave float16\(.*, and not float32\("),
        (np.ravel, "the back end gave"),
        (lambda y: None, "the back end gave"),
        (lambda y: 1 // 0, "the back end failed at .*ZeroDivisionError"),
        (lambda y: y * 2, "the self-check of graph 'main' failed"),
    ],
)
def test_a_mistake_is_an_error_and_the_device_is_released(install, spoil, message):
    history = install(spoil)
    with pytest.raises(mslite.Error, match=message):
        Interpreter(Model(bytes(converted("image"))), device="faulty")
    assert history == ["open", "close"]


@pytest.mark.parametrize("spoil", [np.zeros_like, lambda y: y * np.nan, lambda y: y[..., ::-1]])
def test_float16_does_not_widen_a_wide_tolerance_into_nothing(install, spoil):
    """Cancellation makes rounding errors, and so the stored tolerance, large."""
    text = "(float[n, 64] x) => (float[n, 64] y) { far = Add(x, big)  y = MatMul(far, w) }"
    weights = normal(64, 64) - normal(64, 64).mean(0)
    model = mslite.convert(onnx_model(text, big=np.float32(300), w=weights))
    install(spoil)
    with pytest.raises(mslite.CheckError):
        Interpreter(model, device="faulty,float16")


def test_the_device_is_released_once_when_closed_or_collected(install):
    history = install(lambda y: y)
    interpreter = Interpreter(Model(bytes(converted("image"))), device="faulty", memory_limit=10**6)
    assert history == ["open", "close", "open"]
    interpreter.close(), interpreter.close()
    Interpreter(interpreter.model, device="faulty")
    gc.collect()
    assert history == ["open", "close"] * 3
