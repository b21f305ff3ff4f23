"""driver.c as WebAssembly, under Node."""

import shutil
from functools import cache
from pathlib import Path

from support.tools import require_module, require_tool

from mslite.lite.builder.library import CORE, compile_runtime
from mslite.lite.builder.targets import wasm
from mslite.lite.builder.toolchain import run, zig

HERE = Path(__file__).parent
# It is compiled against WASI's headers, and driver.mjs stands in for that library.
FLAGS = "-target", "wasm32-wasi", "-O1", "-mbulk-memory", "-Dmain=serve", "-D_WASI_EMULATED_MMAN"
STREAMS = "FILE *const stdin = 0, *const stdout = 0, *const stderr = 0;"


@cache
def wasm_driver(folder):
    """Builds it there, and gives its command."""
    require_module("ziglang")
    node, toolchain, driver = require_tool("node"), wasm.toolchain_for(), folder / "driver.o"
    folder.mkdir(exist_ok=True)
    objects = compile_runtime(toolchain, folder, wasm.FLAGS)
    (source := folder / "driver.c").write_text(f'#include "{HERE}/driver.c"\n{STREAMS}\n')
    run(*zig("cc"), *FLAGS, "-I", CORE, "-I", folder, "-c", source, "-o", driver)
    wasm.link(toolchain, [driver, *objects], ["serve"], folder / "driver.wasm")
    runtime = shutil.copy(wasm.WEB / "runtime.js", folder / "runtime.mjs")
    return [node, HERE / "driver.mjs", folder / "driver.wasm", runtime]
