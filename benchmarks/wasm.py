"""Latency of the JavaScript module under Node: python benchmarks/wasm.py FOLDER [NAME...]

Each model runs in float32 and quantized: `int8` for images, and `dynamic` for text. The error is
the float32 model's, against the native runtime.
"""

import argparse
import json
import subprocess
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from peers import Arrays, find_model, relative_error, sample_inputs

import mslite
from mslite import cli
from mslite.lite import Interpreter, Model

TIMER = """
import { readFileSync } from "node:fs";
import { Interpreter } from "./web/mslite.js";

const model = await Interpreter.load("net.msl");
const inputs = JSON.parse(readFileSync(0));
for (const { name, dtype } of model.inputs) {
  const { data } = inputs[name];
  if (dtype === "float32") inputs[name].data = Float32Array.from(data);
}
const times = Array.from({ length: 21 }, () => {
  const start = performance.now();
  model.run(inputs);
  return performance.now() - start;
});
const outputs = Object.values(model.run(inputs)).map(({ data }) => Array.from(data, Number));
console.log(JSON.stringify([times.sort((a, b) => a - b)[10], outputs]));
"""


def under_node(site: Path, model: Model, inputs: Arrays) -> tuple[float, list[np.ndarray]]:
    """The median milliseconds, and the outputs, flat."""
    model.save(site / "net.msl")
    given = {name: {"shape": x.shape, "data": x.ravel().tolist()} for name, x in inputs.items()}
    command = ["node", "--input-type=module", "--eval", TIMER]
    answer = subprocess.check_output(command, cwd=site, input=json.dumps(given), text=True)
    milliseconds, outputs = json.loads(answer)
    return milliseconds, list(map(np.array, outputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["mobilenetv2", "minilm"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        with redirect_stdout(None):
            cli.main(["build", "--target", "wasm32", "-o", scratch])
        print("| Model | float32, ms | Quantized, ms | Error |\n|---|--:|--:|--:|")
        for name in arguments.names:
            path = find_model(arguments.folder, name)
            inputs, model = sample_inputs(path), mslite.convert(path)
            if any(x.dtype == np.int64 for x in inputs.values()):
                quantized = mslite.convert(path, quant="dynamic")
            else:
                quantized = mslite.convert(path, quant="int8", calibration=path.with_suffix(".npz"))
            (plain, found), (fast, _) = (
                under_node(Path(scratch), x, inputs) for x in (model, quantized)
            )
            native = [y.ravel() for y in Interpreter(model).run(inputs).values()]
            print(f"| {name} | {plain:.0f} | {fast:.0f} | {relative_error(found, native):.0e} |")


if __name__ == "__main__":
    main()
