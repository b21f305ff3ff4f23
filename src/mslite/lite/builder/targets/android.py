"""Android: the C libraries for each ABI, and an AAR with the Java interface."""

import warnings

from mslite.errors import Error
from mslite.lite.builder.bionic import ABIS, SOURCES, Ndk, StandIn
from mslite.lite.builder.java import LIBRARY, Jdk
from mslite.lite.builder.library import compile_runtime
from mslite.lite.builder.package import SMALL, Request, header
from mslite.lite.builder.toolchain import archive
from mslite.lite.builder.zipping import zipped

NAMES = ("android",)


def build(request: Request) -> dict[str, bytes]:
    files, jdk = header(), _jdk_or_warning()
    packed = {
        name: (SOURCES / name).read_bytes() for name in ("AndroidManifest.xml", "proguard.txt")
    }
    for abi in ABIS:
        (folder := request.scratch / abi).mkdir()
        own = request.compiler
        tools = Ndk.for_abi(abi, own, folder) if own else StandIn.for_abi(abi, folder)
        objects = compile_runtime(tools.toolchain, folder, SMALL, request.kept)
        files[f"lib/{abi}/libmslite.a"] = archive(objects, folder / "libmslite.a")
        files[f"lib/{abi}/libmslite.so"] = tools.link(objects, folder / "libmslite.so")
        if jdk:
            objects += jdk.bindings(tools.toolchain, folder, request.kept)
            packed[f"jni/{abi}/{LIBRARY}"] = tools.link(objects, folder / LIBRARY)
    if jdk:
        files["mslite.aar"] = zipped(
            packed | {"classes.jar": jdk.jar(request.scratch), "R.txt": b""}
        )
    return files


def _jdk_or_warning() -> Jdk | None:
    """An app in C or C++ has no use for the AAR."""
    try:
        return Jdk.find()
    except Error as error:
        warnings.warn(f"mslite.aar is left out, as {error}", stacklevel=1)
        return None
