"""Linux: the libraries, mslite-run, a wheel, and the files that CMake and pkg-config look for."""

from mslite.lite.builder.library import C_FLAGS, CORE, SYSTEM_LIBRARIES, compile_runtime
from mslite.lite.builder.package import RUNNER, SMALL, Request, filled, header
from mslite.lite.builder.toolchain import Toolchain, archive, require_macro, zig
from mslite.lite.builder.wheel import runtime_wheel

# LLVM's name, zig's with the oldest glibc that the result runs on, and a macro of the compiler.
NAMES = {
    "x86_64-linux": ("x86_64-unknown-linux-gnu", "x86_64-linux-gnu.2.28", "__x86_64__"),
    "aarch64-linux": ("aarch64-unknown-linux-gnu", "aarch64-linux-gnu.2.28", "__aarch64__"),
    "armv7-linux": ("armv7-unknown-linux-gnueabihf", "arm-linux-gnueabihf.2.28", "__ARM_PCS_VFP"),
    "riscv64-linux": (
        "riscv64-unknown-linux-gnu",
        "riscv64-linux-gnu.2.28",
        "__riscv_float_abi_double",
    ),
}
_LINKING = "-s", "-Wl,--gc-sections", "-Wl,-z,noexecstack", *SYSTEM_LIBRARIES
_CMAKE_FILES = "mslite-config.cmake", "mslite-config-version.cmake"


def toolchain_for(target: str, compiler: tuple[str, ...] | None = None) -> Toolchain:
    triple, zig_target, _ = NAMES[target]
    return Toolchain(triple, compiler or zig("cc", "-target", zig_target))


def build(request: Request) -> dict[str, bytes]:
    toolchain, scratch = toolchain_for(request.target, request.compiler), request.scratch
    require_macro(toolchain, NAMES[request.target][2], scratch)
    objects = compile_runtime(toolchain, scratch, SMALL, request.kept)
    shared, runner = scratch / "libmslite.so", scratch / "mslite-run"
    naming = "-Wl,-z,defs", "-Wl,-soname,libmslite.so"
    toolchain.run("-shared", *naming, *objects, *_LINKING, "-o", shared)
    sources = sorted(RUNNER.glob("*.c"))
    toolchain.run(*C_FLAGS, *SMALL, "-I", CORE, *sources, *objects, *_LINKING, "-o", runner)
    machine = request.target.removesuffix("-linux").replace("armv7", "armv7l")
    platform = f"{'linux' if request.compiler else 'manylinux_2_28'}_{machine}"
    return {
        **header(),
        **runtime_wheel(shared.read_bytes(), platform),
        "lib/libmslite.a": archive(objects, scratch / "libmslite.a"),
        "lib/libmslite.so": shared.read_bytes(),
        "bin/mslite-run": runner.read_bytes(),
        "lib/pkgconfig/mslite.pc": filled("mslite.pc"),
        **{f"lib/cmake/mslite/{name}": filled(name) for name in _CMAKE_FILES},
    }
