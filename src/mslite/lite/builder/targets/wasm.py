"""WebAssembly: a JavaScript module with its mslite.wasm, and the static library."""

import re
from collections.abc import Iterable
from pathlib import Path

from mslite.lite.builder.library import C_FLAGS, CORE, compile_runtime
from mslite.lite.builder.package import SMALL, Request, filled, header
from mslite.lite.builder.toolchain import Toolchain, archive, require_macro, run, zig

NAMES = ("wasm32",)
WEB = CORE.with_name("web")
# zig would take over a minute to build WASI's C library, for a dozen functions.
_HEADERS = f"-I{CORE / 'platform/freestanding'}", f"-I{WEB / 'include'}"
FLAGS = *SMALL, "-ffreestanding", "-fno-PIC", "-msimd128", "-mbulk-memory", *_HEADERS

# The stack lies first and grows down, so an overflow wraps to the top of the address space. That
# is kept out of the memory, so it traps, and spoils no data.
_STACK_BYTES = 2**20
_MOST_MEMORY_BYTES = 2**32 - 2**24


def toolchain_for(compiler: tuple[str, ...] | None = None) -> Toolchain:
    command = compiler or zig("cc", "-target", "wasm32-freestanding")
    return Toolchain("wasm32-unknown-unknown", command, ("wasm", "no_system", "one_thread"))


def link(toolchain: Toolchain, inputs: Iterable[Path], exports: Iterable[str], path: Path) -> None:
    """What the inputs lack, such as libm, is imported from JavaScript."""
    options = ["--no-entry", "--gc-sections", "--import-undefined", "--stack-first"]
    options += f"-zstack-size={_STACK_BYTES}", f"--max-memory={_MOST_MEMORY_BYTES}", "--strip-all"
    options += (f"--export={name}" for name in sorted({"aligned_alloc", "free", *exports}))
    objects = list(inputs)
    for source in *sorted(WEB.glob("*.c")), CORE / "platform/strings.c":
        objects.append(path.with_name(f"web-{source.stem}.o"))
        toolchain.run(*C_FLAGS, *FLAGS, "-I", CORE, "-c", source, "-o", objects[-1])
    if toolchain.is_zig:  # Its driver passes few of these options on.
        run(*zig("wasm-ld"), *options, *objects, "-o", path)
    else:
        toolchain.run("-nostdlib", *(f"-Wl,{x}" for x in options), *objects, "-o", path)


def build(request: Request) -> dict[str, bytes]:
    toolchain, scratch = toolchain_for(request.compiler), request.scratch
    require_macro(toolchain, "__wasm32__", scratch)
    objects = compile_runtime(toolchain, scratch, FLAGS, request.kept)
    called = re.findall(r'"(msl_\w+)"', (WEB / "mslite.js").read_text())
    link(toolchain, objects, called, module := scratch / "mslite.wasm")
    return header() | {
        "lib/libmslite.a": archive(objects, scratch / "libmslite.a"),
        "web/mslite.wasm": module.read_bytes(),
        **{f"web/{path.name}": path.read_bytes() for path in sorted(WEB.glob("*.[jt]s"))},
        "web/package.json": filled("package.json"),
    }
