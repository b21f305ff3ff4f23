"""Compiles CUDA source with NVRTC, which needs no GPU."""

import hashlib
from pathlib import Path

from cupy.cuda import nvrtc

from mslite._files import cache_folder, replacing
from mslite.errors import Error


def compiled(source: str, architecture: int) -> Path:
    """The file that holds the machine code for sm_`architecture`. It is made if it is not there."""
    # Products fuse by name. Anywhere else, fusing would change what a program rounds.
    options = [f"--gpu-architecture=sm_{architecture}", "--fmad=false", "--std=c++17", "-w"]
    key = repr((source, options, nvrtc.getVersion())).encode()
    path = cache_folder("cuda") / f"{hashlib.sha256(key).hexdigest()[:32]}.cubin"
    if path.exists() and path.stat().st_size:
        return path
    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, options)
        code = nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError:
        version, log = ".".join(map(str, nvrtc.getVersion())), nvrtc.getProgramLog(program)
        raise Error(f"NVRTC {version} cannot compile for sm_{architecture}: {log}") from None
    finally:
        nvrtc.destroyProgram(program)
    with replacing(path) as file:
        file.write(code + b"\0")  # CuPy drops the last byte, as if this were text.
    return path
