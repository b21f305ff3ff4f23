"""Measures this processor's row of the table in quant/targets.py, in nanoseconds on one thread.

python benchmarks/quantization_costs.py
"""

import numpy as np
from onnx import numpy_helper, parser

import mslite
from mslite.lite import Interpreter

RUNS = 60


def nanoseconds(shape, weights, layer, after="{y} = Relu({x})", count=3):
    """Each layer's least time in a chain of `count`, in float and in int8, as (op, time) lists."""
    random, lines = np.random.default_rng(0), []
    for n in range(count):
        lines.append(f"a{n} = {layer}(x{n}, w{n})")
        lines.append(after.format(x=f"a{n}", y=f"x{n + 1}"))
    text = f"probe (float{list(shape)} x0) => (float{list(shape)} x{count}) {{ {' '.join(lines)} }}"
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> {text}')
    for n in range(count):
        data = random.normal(0, np.prod(weights[1:]) ** -0.5, weights).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(data, f"w{n}"))
    x, results = random.standard_normal(shape, np.float32), []
    for options in {}, {"quant": "int8", "calibration": [x]}:
        interpreter = Interpreter(mslite.convert(model, verify=False, **options), 1, profile=True)
        totals = [[0] * len(interpreter.layers)]
        for _ in range(RUNS):
            interpreter.run({"x0": x})
            totals.append([each.seconds for each in interpreter.layers])
        least = 1e9 * np.diff(totals, axis=0).min(0) / x.size
        results.append([(each.op, t) for each, t in zip(interpreter.layers, least, strict=True)])
    return results


def median(layers, *words):
    return np.median([t for op, t in layers if any(word in op for word in words)])


def products(*arguments, **options):
    return np.array([median(x, "Conv", "MatMul") for x in nanoseconds(*arguments, **options)])


def main() -> None:
    padded, narrow = "Conv<pads = [1, 1, 1, 1]", ((1, 32, 56, 56), (32, 32, 1, 1), "Conv")
    deep = products((1, 128, 14, 14), (128, 128, 3, 3), padded + ">")
    shallow = products(*narrow)
    dense = (deep - shallow) / (9 * 128 - 32)
    result = shallow - 32 * dense
    depthwise = products((1, 96, 28, 28), (96, 1, 3, 3), padded + ", group = 96>")
    gated = "m{x} = GlobalAveragePool({x}) {y} = Mul({x}, m{x})"
    in_float, in_bytes = nanoseconds(*narrow, after=gated)
    curved, looked_up = nanoseconds(*narrow, after="{y} = HardSwish({x})")
    rows = {
        "dense": dense,
        "depthwise": (depthwise - result) / 9,
        "result": result,
        "weight": products((1, 256), (256, 256), "MatMul") / 256,
        "pointwise": [
            max(t for op, t in in_float if op == "Elementwise"),
            median(in_bytes, "QuantizedMul"),
        ],
        "table": median(looked_up, "LookUp") - (median(curved, "Conv") - shallow[0]),
        "rounding": min(t for op, t in looked_up if op == "Quantize"),
    }
    for name, value in rows.items():
        print(f"{name}: {np.round(value, 4)}")


if __name__ == "__main__":
    main()
