"""macOS, iOS and Windows, which nothing here can run: LLVM's tools read what was linked."""

import re
import subprocess

import pytest
from support.tools import require_tool

from mslite.lite.builder.library import CORE

APPLE = [
    ("aarch64-macos", "arm64", "macos", False),
    ("x86_64-macos", "x86-64", "macos", True),
    ("aarch64-ios", "arm64", "ios", True),
]


def llvm(tool, *arguments):
    return subprocess.check_output([require_tool(f"llvm-{tool}-19"), *arguments], text=True)


def symbols(path, *options):
    return set(llvm("nm", "--just-symbol-name", *options, path).split())


def public(is_cropped=False):
    """The header's functions that the host's library has. The model here needs no trainer."""
    declared = set(re.findall(r"\bmsl_\w+(?=\()", (CORE / "mslite.h").read_text()))
    own = symbols(CORE.with_name("libmslite.so"), "--dynamic", "--defined-only")
    assert {"msl_run", "msl_trainer_save"} <= declared & own
    return {x for x in declared & own if not (is_cropped and x.startswith("msl_trainer_"))}


def assert_it_is_complete(library, prefix="", is_cropped=False):
    """The static library has an index, every routine that it names, and the kernels asked for."""
    defined = symbols(library, "--defined-only")
    assert {x for x in symbols(library, "-u") if x.startswith(f"{prefix}msl_")} <= defined
    assert f"{prefix}msl_run in " in llvm("nm", "--print-armap", library)
    assert any("dot_tiles" in x for x in defined)
    assert any("attention" in x for x in defined) != is_cropped


@pytest.mark.parametrize(("target", "machine", "system", "is_cropped"), APPLE)
def test_apple(built, models, target, machine, system, is_cropped):
    folder = built(target, *["--for", models / "int8.msl"] * is_cropped)
    static, shared, runner = (folder / x for x in ("lib/libmslite.a", "lib/libmslite.dylib", "bin"))
    programs = list(runner.glob("*"))
    assert [x.name for x in programs] == ["mslite-run"] * (system == "macos")
    for path in static, shared, *programs:
        assert set(re.findall("file format (.*)", llvm("objdump", "-a", path))) == {
            f"mach-o {'64-bit ' * (machine != 'arm64')}{machine}"
        }
        commands = llvm("objdump", "--macho", "--private-headers", path)
        assert set(re.findall(r"platform (\w+)", commands)) == {system}
    for path in shared, *programs:
        needs = set(re.findall(r"\t(\S+)", llvm("objdump", "--macho", "--dylibs-used", path)))
        own_name = ["@rpath/libmslite.dylib"] * (path == shared)
        assert needs == {"/usr/lib/libSystem.B.dylib", *own_name}
        imports = llvm("nm", "-m", "-u", path).splitlines()
        assert any("_pthread_create" in line for line in imports)
        assert all(line.endswith("(from libSystem)") for line in imports)
    exported = {x[1:] for x in symbols(shared, "--extern-only", "--defined-only")}
    assert exported >= public(is_cropped)
    assert not any("dot_tiles" in x or "msl_pool" in x for x in exported)
    assert_it_is_complete(static, "_", is_cropped)
    if machine == "arm64":  # Apple keeps this register for itself.
        assert not re.search(r"\b[xw]18\b", llvm("objdump", "-d", shared))


def test_windows(built):
    folder = built("x86_64-windows")
    for name in "mslite.dll", "mslite-run.exe":
        facts = llvm("readobj", "--file-headers", "--coff-imports", folder / "bin" / name)
        assert "Format: COFF-x86-64" in facts
        assert ("IMAGE_FILE_DLL" in facts) == name.endswith(".dll")
        assert set(re.findall(r"Name: (\S+)", facts)) == {"KERNEL32.dll", "ucrtbase.dll"}
        assert {"CreateFileW", "CreateThread"} <= set(re.findall(r"Symbol: (\w+)", facts))
    exports = llvm("readobj", "--coff-exports", folder / "bin/mslite.dll")
    assert set(re.findall(r"Name: (\w+)", exports)) == public()
    assert {f"__imp_{name}" for name in public()} <= symbols(folder / "lib/mslite.lib")
    assert_it_is_complete(folder / "lib/libmslite.a")


@pytest.mark.parametrize("target", ["aarch64-macos", "aarch64-ios", "x86_64-windows", "wasm32"])
def test_a_compiler_for_linux_is_refused(cli, tmp_path, target):
    done = cli("build", "--target", target, "--cc", require_tool("cc"), "-o", str(tmp_path))
    done.assert_error("it does not compile for")
