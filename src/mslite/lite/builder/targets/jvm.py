"""A Java virtual machine on Linux: the classes, and their native library."""

from mslite.lite.builder.java import LIBRARY, Jdk
from mslite.lite.builder.library import SYSTEM_LIBRARIES, compile_runtime
from mslite.lite.builder.package import SMALL, Request
from mslite.lite.builder.targets import linux
from mslite.lite.builder.toolchain import require_macro

NAMES = {f"{system}-java": system for system in linux.NAMES}


def build(request: Request) -> dict[str, bytes]:
    jdk, system, scratch = Jdk.find(), NAMES[request.target], request.scratch
    toolchain, library = linux.toolchain_for(system, request.compiler), scratch / LIBRARY
    require_macro(toolchain, linux.NAMES[system][2], scratch)
    objects = compile_runtime(toolchain, scratch, SMALL, request.kept)
    objects += jdk.bindings(toolchain, scratch, request.kept)
    flags = "-s", "-Wl,--gc-sections,-z,noexecstack,-z,defs"
    toolchain.run("-shared", *flags, *objects, *SYSTEM_LIBRARIES, "-o", library)
    return {"lib/mslite.jar": jdk.jar(scratch), f"lib/{LIBRARY}": library.read_bytes()}
