"""MNN and ncnn in float32, each on its own conversion of an ONNX model.

Install them with `pip install --no-deps MNN ncnn pnnx`.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from peers import Arrays, Runner, sample_inputs


def with_fixed_shapes(model: Path, folder: Path) -> Path:
    """Masks and token types become constants, without which ncnn converts no text model."""
    source, inputs = onnx.load(model), sample_inputs(model)
    for index, port in reversed(list(enumerate(source.graph.input))):
        for axis, size in zip(
            port.type.tensor_type.shape.dim, inputs[port.name].shape, strict=True
        ):
            axis.dim_value = size
        if index:
            constant = onnx.numpy_helper.from_array(inputs[port.name], port.name)
            source.graph.initializer.append(constant)
            del source.graph.input[index]
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(source, folder / model.name)
    return folder / model.name


def convert_for_mnn(model: Path, folder: Path) -> Path:
    target = folder / "mnn" / f"{model.stem}.mnn"
    if not target.exists():
        source = with_fixed_shapes(model, target.parent)
        # The native converter: the mnnconvert command around it uploads usage.
        script = "import sys, _tools; _tools.mnnconvert(sys.argv)"
        options = ["-f", "ONNX", "--modelFile", source, "--MNNModel", target, "--bizCode", "none"]
        subprocess.run([sys.executable, "-c", script, *options], check=True, capture_output=True)
        source.unlink()
    return target


def convert_for_ncnn(model: Path, folder: Path) -> Path:
    from pnnx import EXEC_PATH

    target = folder / "ncnn" / f"{model.stem}.ncnn.param"
    if not target.exists():
        source = with_fixed_shapes(model, target.parent)
        command = [EXEC_PATH, source.name, "fp16=0"]
        subprocess.run(command, cwd=target.parent, check=True, capture_output=True)
        source.unlink()
    return target


def _narrowed(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x, np.int32 if x.dtype == np.int64 else x.dtype)


def open_mnn(folder: Path, model: Path, threads: int) -> Runner:
    from MNN import expr, nn

    graph = onnx.load(model, load_external_data=False).graph
    names = [[port.name for port in ports] for ports in (graph.input[:1], graph.output)]
    runtime = nn.create_runtime_manager(({"precision": "high", "numThread": threads},))
    path = str(convert_for_mnn(model, folder))
    net = nn.load_module_from_file(path, *names, runtime_manager=runtime, shape_mutable=False)

    def run(inputs: Arrays) -> list[np.ndarray]:
        arrays = [_narrowed(inputs[name]) for name in names[0]]
        kinds = [expr.int if x.dtype == np.int32 else expr.float for x in arrays]
        given = [expr.const(x, x.shape, expr.NCHW, k) for x, k in zip(arrays, kinds, strict=True)]
        return [expr.convert(y, expr.NCHW).read().copy() for y in net.forward(given)]

    return run


def open_ncnn(folder: Path, model: Path, threads: int) -> Runner:
    import ncnn

    net, path = ncnn.Net(), convert_for_ncnn(model, folder)
    net.opt.num_threads = threads
    for option in "vulkan_compute", "fp16_packed", "fp16_storage", "bf16_storage":
        setattr(net.opt, f"use_{option}", False)
    net.opt.use_fp16_arithmetic = False
    net.load_param(str(path))
    net.load_model(str(path.with_suffix(".bin")))
    names = sorted(net.output_names())

    def run(inputs: Arrays) -> list[np.ndarray]:
        x = _narrowed(next(iter(inputs.values()))[0])
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(x))
            return [np.array(extractor.extract(name)[1])[None] for name in names]

    return run
