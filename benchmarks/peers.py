"""The runtimes under comparison, behind one call, and the models that they run."""

import os
from collections.abc import Callable
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

Arrays = dict[str, np.ndarray]
Runner = Callable[[Arrays], list[np.ndarray]]


def open_mslite(model: Path, threads: int) -> Runner:
    import mslite
    from mslite.lite import Interpreter

    interpreter = Interpreter(mslite.convert(model, verify=False), threads)
    return lambda inputs: list(interpreter.run(inputs).values())


def open_onnxruntime(model: Path, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def open_litert(model: Path, threads: int) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model), num_threads=threads)
    interpreter.allocate_tensors()
    slots = [details["index"] for details in interpreter.get_input_details()]
    results = [details["index"] for details in interpreter.get_output_details()]

    def run(inputs: Arrays) -> list[np.ndarray]:
        for slot, x in zip(slots, inputs.values(), strict=True):
            interpreter.set_tensor(slot, x)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return run


def open_peer(model: Path, threads: int) -> Runner:
    """The runtime that the model's format belongs to."""
    return (open_litert if model.suffix == ".tflite" else open_onnxruntime)(model, threads)


def find_model(folder: Path, name: str) -> Path:
    path = folder / f"{name}.tflite"
    return path if path.exists() else folder / f"{name}.onnx"


def sample_inputs(model: Path) -> Arrays:
    """NAME.npz lies beside the model. Keys that start with "expected:" are no inputs."""
    with np.load(model.with_suffix(".npz")) as arrays:
        return {name: arrays[name] for name in arrays if not name.startswith("expected:")}


def relative_error(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    pairs = list(zip(found, expected, strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        return np.inf
    wide = [(a.astype(np.float64), b.astype(np.float64)) for a, b in pairs]
    return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in wide]))
