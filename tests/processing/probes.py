"""Networks that give back what they get, so that a test sees the processing alone."""

import numpy as np
from support.models import onnx_model

import mslite
from mslite.lite import Interpreter


def echo(*shape, dtype="float"):
    kind = f"{dtype}[{', '.join(map(str, shape))}]"
    return onnx_model(f"({kind} x) => ({kind} y) {{ y = Identity(x) }}")


def baked(network, labels=None, **sections):
    return Interpreter(mslite.convert(network, preprocess=sections, labels=labels), threads=1)


def seen(network, x, **sections):
    """What the network gets for a raw input."""
    interpreter = baked(network, **sections)
    return next(iter(interpreter.run({interpreter.inputs[0].name: x}).values()))


def reciting(size=(64, 64), **outputs):
    """A network for images that gives these outputs whatever it sees."""
    ports = ", ".join(f"float{list(np.shape(y))} {name}" for name, y in outputs.items())
    steps = " ".join(f"{name} = Max({name}_given, low)" for name in outputs)
    return onnx_model(
        f"""(float[1, 3, {size[0]}, {size[1]}] x) => ({ports}) {{
            least = ReduceMin<keepdims = 0>(x)
            low = Sub(least, far)
            {steps}
        }}""",
        far=np.float32(1e6),
        **{f"{name}_given": np.float32(y) for name, y in outputs.items()},
    )
