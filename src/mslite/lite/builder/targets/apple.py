"""macOS and iOS: the libraries and, where there is a shell, mslite-run."""

import re
import shutil
from pathlib import Path

from mslite.lite.builder.library import C_FLAGS, CORE, compile_runtime
from mslite.lite.builder.package import RUNNER, SMALL, Request, header
from mslite.lite.builder.toolchain import Toolchain, archive, require_macro, run, zig, zig_libc

# LLVM's name and zig's, with the oldest system that the result runs on, and a compiler's macro.
NAMES = {
    "aarch64-macos": ("arm64-apple-macosx11.0", "aarch64-macos.11.0", "__aarch64__"),
    "x86_64-macos": ("x86_64-apple-macosx11.0", "x86_64-macos.11.0", "__x86_64__"),
    "aarch64-ios": ("arm64-apple-ios14.0", "aarch64-ios.14.0", "__aarch64__"),
}
_FLAGS = *SMALL, "-fno-omit-frame-pointer"  # Apple's conventions require one.
_LINKING = "-Wl,-dead_strip", "-Wl,-S", "-Wl,-x"
_INSTALL_NAME = "@rpath/libmslite.dylib"


def build(request: Request) -> dict[str, bytes]:
    triple, zig_target, machine = NAMES[request.target]
    is_ios, scratch = "ios" in triple, request.scratch
    lacks_sdk = is_ios and not request.compiler
    command = request.compiler or zig("cc", "-target", zig_target, "-rtlib=none")
    headers = ("-isystem", str(zig_libc() / "include/any-darwin-any")) if lacks_sdk else ()
    toolchain = Toolchain(triple, (*command, *headers))
    system = "IPHONE_OS" if is_ios else "MAC_OS_X"
    for macro in machine, f"__ENVIRONMENT_{system}_VERSION_MIN_REQUIRED__":
        require_macro(toolchain, macro, scratch)
    objects = compile_runtime(toolchain, scratch, _FLAGS, request.kept)
    shared, runner = scratch / "libmslite.dylib", scratch / "mslite-run"
    if lacks_sdk:
        _link_for_ios(zig_target, objects, shared)
    else:
        naming = f"-Wl,-install_name,{_INSTALL_NAME}"
        toolchain.run("-shared", naming, *objects, *_LINKING, "-o", shared)
    files = header() | {
        "lib/libmslite.a": archive(objects, scratch / "libmslite.a"),
        "lib/libmslite.dylib": shared.read_bytes(),
    }
    if is_ios:
        return files
    sources = sorted(RUNNER.glob("*.c"))
    toolchain.run(*C_FLAGS, *_FLAGS, "-I", CORE, *sources, *objects, *_LINKING, "-o", runner)
    return files | {"bin/mslite-run": runner.read_bytes()}


def _link_for_ios(target: str, objects: list[Path], shared: Path) -> None:
    """zig lists the symbols of libSystem only for macOS, so a copy of that is relabelled."""
    root = shared.with_name("zig")
    listing = shutil.copytree(zig_libc() / "darwin", root / "libc/darwin") / "libSystem.tbd"
    listing.write_text(re.sub(r"\barm64e?-macos", "arm64-ios", listing.read_text()))
    flags = "-dynamic", "-OReleaseSmall", "-fno-compiler-rt", "-dead_strip"
    naming = "-install_name", _INSTALL_NAME, f"-femit-bin={shared}"
    run(*zig("build-lib"), "--zig-lib-dir", root, "-target", target, *flags, *naming, *objects)
