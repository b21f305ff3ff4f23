"""Without a GPU: the CUDA driver's calls must fit the signatures that CuPy documents."""

import ast
import ctypes
import inspect
import re
from functools import reduce
from pathlib import Path

import pytest
from support.tools import require_module

import mslite

DRIVERS = Path(mslite.__file__).parent / "lite/gpu/drivers"
# What the driver's variables hold. Their methods and attributes are checked too.
HOLDERS = {
    "self._pool": "cuda.MemoryPool",
    "self._workspace": "cuda.Memory",
    "stream": "cuda.Stream",
    "graph": "cuda.Graph",
    "kernel": "RawKernel",
    "kernel.kernel": "cuda.Function",
    "array.data": "cuda.MemoryPointer",
    "cupy.RawModule(path=path)": "RawModule",
    "cupy.cuda.get_current_stream()": "cuda.Stream.null",
    "cupy": "",
    "runtime": "cuda.runtime",
    "nvrtc": "cuda.nvrtc",
}


def resolve(cupy, file, expression):
    """CuPy's object for an expression, or None. A name that CuPy lacks raises."""
    text = ast.unparse(expression)
    for start in sorted(HOLDERS, key=len, reverse=True):
        is_ours = start == "nvrtc" and file != "nvrtc.py"
        if re.fullmatch(rf"{re.escape(start)}(\.\w+)+", text) and not is_ours:
            path = f"{HOLDERS[start]}{text[len(start) :]}".strip(".")
            return reduce(getattr, path.split("."), cupy)
    return None


def signature_of(function):
    """Compiled functions state theirs in the first line of their documentation, with C types."""
    line = re.match(r"[\w.]+\((.*?)\)( ->.*)?$", inspect.getdoc(function).splitlines()[0])
    if not line:
        return inspect.signature(function)
    names = (re.sub(r"^([\w.]+ )+|: .*?(?==|$)", "", x) for x in line[1].split(", "))
    return inspect.signature(eval(f"lambda {', '.join(re.sub('=.*', '=0', x) for x in names)}: 0"))


@pytest.mark.parametrize(("file", "least"), [("cuda.py", 25), ("nvrtc.py", 7), ("nvidia.py", 1)])
def test_every_name_exists_and_every_call_fits(file, least):
    cupy, checked = require_module("cupy"), 0
    for node in ast.walk(ast.parse((DRIVERS / file).read_text())):
        if isinstance(node, ast.Attribute):
            resolve(cupy, file, node)
        function = resolve(cupy, file, node.func) if isinstance(node, ast.Call) else None
        if function is None or (isinstance(function, type) and issubclass(function, Exception)):
            continue
        assert not any(isinstance(x, ast.Starred) for x in node.args), "count them for this test"
        signature = signature_of(function)
        bound = [None] * (next(iter(signature.parameters), "") == "self")
        signature.bind(*bound, *node.args, **{x.arg: x for x in node.keywords})
        checked += 1
    assert checked >= least


def test_structures_and_constants_are_those_of_cuda():
    cupy = require_module("cupy")
    from mslite.lite.gpu.drivers import nvidia

    # CUlaunchConfig and CUlaunchAttribute in cuda.h.
    assert (ctypes.sizeof(nvidia.LaunchConfig), nvidia.LaunchConfig.stream.offset) == (56, 32)
    assert (ctypes.sizeof(nvidia.LaunchAttribute), nvidia.LaunchAttribute.value.offset) == (72, 8)
    assert nvidia._FLOAT32 == cupy.cuda.runtime.CUDA_R_32F


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (lambda cuda: cuda.runtime.CUDARuntimeError(2), "has too little free memory"),
        (lambda cuda: cuda.memory.OutOfMemoryError(10, 20), "has too little free memory"),
        (lambda cuda: cuda.runtime.CUDARuntimeError(700), "CUDA failed on GPU: .*IllegalAddress"),
    ],
)
def test_failures_become_errors_and_the_callers_gpu_is_restored(monkeypatch, failure, message):
    cupy, chosen = require_module("cupy"), []
    from mslite.lite.gpu.drivers import cuda

    monkeypatch.setattr(cuda.runtime, "getDevice", lambda: 0)
    monkeypatch.setattr(cuda.runtime, "setDevice", chosen.append)
    with pytest.raises(mslite.Error, match=message), cuda._Active(1, "GPU"):
        raise failure(cupy.cuda)
    assert chosen == [1, 0]
