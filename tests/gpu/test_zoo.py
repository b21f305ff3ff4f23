"""The model zoo, which .ci/run puts in build/zoo: on a device, and through NVRTC."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from gpu.devices import FAST_COMPILATION, assert_close
from gpu.offline import OfflineBackend
from support.tools import require_module

import mslite
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter
from mslite.lite.devices.placement import Placement
from mslite.lite.devices.schedule import Resources, Schedule

ZOO = Path(os.environ.get("ZOO") or Path(__file__).parents[2] / "build/zoo")


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """A model's file, by its name."""
    if not any(ZOO.glob("*.onnx")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"there is no model zoo in {ZOO}")
    folder = tmp_path_factory.mktemp("zoo")

    @cache
    def convert(name):
        (source,) = (x for x in ZOO.glob(f"{name}.*") if x.suffix in (".onnx", ".tflite"))
        mslite.convert(source, verify=False).save(folder / f"{name}.msl")
        return folder / f"{name}.msl"

    yield convert
    for path in folder.iterdir():  # They take a gigabyte.
        path.unlink()


def inputs_of(name, ports):
    with np.load(ZOO / f"{name}.npz") as arrays:
        return {port.name: arrays[port.name] for port in ports}


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        *((name, ["device"]) for name in ("mobilenetv2", "resnet18", "minilm")),
        ("silero_vad", ["cpu", "control"]),
    ],
)
def test_it_matches_the_cpu(device, converted, cli, tmp_path, name, parts):
    model, output = converted(name), tmp_path / "y.npz"
    facts = cli("inspect", str(model), "--device", device, "--json").json["device"]
    assert facts["parts"][:2] == parts
    assert {x["on"] for x in facts["layers"] if x["op"] in ("Conv", "MatMul")} == {device}
    # In a process of its own, PoCL optimizes the kernels as it does for users.
    environment = {key: x for key, x in os.environ.items() if key not in FAST_COMPILATION}
    arguments = "run", model, ZOO / f"{name}.npz", "-o", output, "--device", device
    subprocess.run([sys.executable, "-m", "mslite", *arguments], env=environment, check=True)
    cpu = Interpreter(model)
    with np.load(output) as found:
        assert_close(dict(found), cpu.run(inputs_of(name, cpu.inputs)))


@pytest.mark.parametrize(("architecture", "units"), [(75, 40), (87, 16), (90, 132)])
def test_nvrtc_compiles_all_that_it_needs(converted, architecture, units):
    require_module("cupy")
    from mslite.lite.gpu.drivers import cuda, nvrtc

    hardware, kernels = cuda.hardware_of("", architecture, units), set()
    for name in sorted(path.stem for path in ZOO.glob("*.npz")):
        graph = read_model(np.memmap(converted(name), np.uint8, "r"))[0][0]
        # Few more kernels are left to see after these.
        for in_float16 in [False, True][: 1 + (name in ("resnet18", "minilm"))]:
            backend = OfflineBackend(hardware, in_float16, kernels)
            placement = Placement(graph, backend)
            assert all("saves a copy" in why for _, why in placement.layers() if why), name
            Schedule(placement, Resources(backend, 1))([*inputs_of(name, graph.inputs).values()])
    with ThreadPoolExecutor(2) as pool:
        files = pool.map(lambda kernel: nvrtc.compiled(kernel.source, architecture), kernels)
        assert {path.read_bytes()[:4] for path in files} == {b"\x7fELF"}
    assert {"msl_attention", "msl_depthwise", "msl_layer_norm"} < {x.name for x in kernels}
