"""The Cortex-M4 with no operating system: the static library, and each model as a C array."""

import hashlib
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from mslite._files import cache_folder, replacing
from mslite.errors import Error, unknown_input
from mslite.lite._interpreter import Interpreter
from mslite.lite._model import Model
from mslite.lite.builder import tables
from mslite.lite.builder.bounds import require_fixed_memory
from mslite.lite.builder.instruction_sets import CORTEX_M4_TRIPLE
from mslite.lite.builder.kernels import compile_kernels
from mslite.lite.builder.library import C_FLAGS, CORE, compile_runtime
from mslite.lite.builder.package import SMALL, TEMPLATES, Request, filled, header
from mslite.lite.builder.probe import Needs, probe, require_emulator
from mslite.lite.builder.toolchain import Toolchain, archive, require_macro, zig

NAMES = ("cortex-m4",)
MACHINE = "-mthumb", "-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"
# Under names of our own, these clash with no C library, and are a fraction of newlib's size.
_STRINGS = (f"-D{name}=msl_{name}" for name in ("memchr", "memcmp", "strchr", "strcmp", "strlen"))
_FLAGS = *SMALL, *_STRINGS, "-I", str(CORE / "platform/freestanding"), "-ffreestanding", "-fno-PIC"
_FLAGS += "-Oz", "-fshort-enums", "-fno-stack-protector", "-DMSL_BARE_METAL=1"
# A buffer and its spare take turns, so a state or a loop has all its memory by the third run.
_SETTLING_RUNS = 3


def toolchain_for(compiler: tuple[str, ...] | None = None) -> Toolchain:
    own = compiler and (*compiler, *MACHINE)
    command = own or zig("cc", "-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp")
    platform = "bare_metal", "no_system", "one_thread", "strings"
    return Toolchain(CORTEX_M4_TRIPLE, command, platform)


def build(request: Request) -> dict[str, bytes]:
    toolchain, files, kept, facts = toolchain_for(request.compiler), header(), set[str](), {}
    require_macro(toolchain, "__ARM_FEATURE_DSP", request.scratch)
    for name, model in zip(_c_names(request.paths), request.models, strict=True):
        needs = measure(model, None, request.shapes, toolchain)
        files |= _model_files(name, model, needs)
        kept.update(needs.kernels)
        facts[name] = asdict(needs)
    request.facts.update(kernels=sorted(kept) if facts else None, models=facts)
    objects = _compile(toolchain, request.scratch, kept if facts else None)
    # newlib has no such notes, and GNU ld warns where only some objects have one.
    library = archive(objects, request.scratch / "libmslite.a")
    return files | {"lib/libmslite.a": library.replace(b".note.GNU-stack", b".note.bare-core")}


def measure(
    model: Model,
    graph: str | None = None,
    given: Mapping[str, Sequence[int]] | None = None,
    toolchain: Toolchain | None = None,
) -> Needs:
    """What one interpreter needs."""
    interpreter = Interpreter(model, threads=1, graph=graph)
    shapes = _input_shapes(interpreter, given or {})
    require_fixed_memory(model, graph)
    require_emulator()
    inputs = [(port.name, port.dtype, shapes[port.name]) for port in interpreter.inputs]
    settles = interpreter.memory.can_grow or bool(interpreter._states)
    program = _probe_program(toolchain or toolchain_for())
    return probe(program, model, graph, inputs, _SETTLING_RUNS * settles)


def _input_shapes(
    interpreter: Interpreter, given: Mapping[str, Sequence[int]]
) -> dict[str, list[int]]:
    """A dynamic batch is 1, and any other dynamic size must be given."""
    names, shapes = [port.name for port in interpreter.inputs], {}
    if unknown := [name for name in given if name not in names]:
        raise unknown_input(unknown[0], names)
    for port in interpreter.inputs:
        declared = {axis: n for axis, n in enumerate(port.shape) if isinstance(n, int)}
        known = {0: 1} | declared if len(port.shape) > 1 else declared
        wanted = given.get(port.name, [-1] * len(port.shape))
        shapes[port.name] = [n if n >= 0 else known.get(i, -1) for i, n in enumerate(wanted)]
        if -1 in shapes[port.name]:
            axis = shapes[port.name].index(-1)
            raise Error(
                f"no arena bounds the model: axis {axis} of input '{port.name}' is dynamic",
                "give its size with --input-shape",
            )
    return shapes


def _flags(toolchain: Toolchain) -> list[str]:
    """GCC before 12 lacks -Oz."""
    return [flag for flag in _FLAGS if flag != "-Oz" or toolchain.is_zig]


def _compile(toolchain: Toolchain, folder: Path, kept: Collection[str] | None) -> list[Path]:
    return compile_runtime(toolchain, folder, _flags(toolchain), kept)


def _probe_program(toolchain: Toolchain) -> bytes:
    """The whole library around templates/probe.c, cached by content."""
    source, kernels = TEMPLATES / "probe.c", compile_kernels(toolchain.triple)
    sources = source, Path(tables.__file__), *sorted(CORE.rglob("*.[ch]"))
    parts = (
        toolchain,
        _FLAGS,
        kernels,
        tables.header([], None),
        [path.read_bytes() for path in sources],
    )
    path = cache_folder("probes") / hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
    if not path.exists():
        with tempfile.TemporaryDirectory() as scratch:
            objects, program = _compile(toolchain, Path(scratch), None), Path(scratch, "probe")
            libraries = () if toolchain.is_zig else ("-nostartfiles", "-lm")
            linking = *libraries, "-Wl,--gc-sections", "-Wl,-e,probe", "-o", program
            toolchain.run(*C_FLAGS, *_flags(toolchain), "-I", CORE, source, *objects, *linking)
            with replacing(path) as file:
                file.write(program.read_bytes())
    return path.read_bytes()


def _c_names(paths: Sequence[str]) -> Iterator[str]:
    """`Kws v2.tflite` gives `kws_v2_model`. None is a keyword, reserved, or another's."""
    taken = set()
    for path in paths:
        stem = "_".join(re.findall("[a-z0-9]+", Path(path).stem.lower())).removesuffix("_model")
        if not re.match("(?!msl(_|$))[a-z]", stem):
            stem = f"the_{stem}".rstrip("_")
        name, count = f"{stem}_model", 1
        while name in taken:
            name = f"{stem}_model_{(count := count + 1)}"
        taken.add(name)
        yield name


def _model_files(name: str, model: Model, needs: Needs) -> dict[str, bytes]:
    content = bytes(model)
    rows = (",".join(map(str, content[at : at + 24])) for at in range(0, len(content), 24))
    shapes = (
        "{" + ", ".join(map(str, shape or [0])) + "}" for shape in needs.input_shapes.values()
    )
    start = f'#include "{name}.h"\n\n__attribute__((aligned(8))) const uint8_t {name}[] = {{\n'
    return {
        f"src/{name}.c": (start + ",\n".join(rows) + "\n};\n").encode(),
        f"include/{name}.h": filled(
            "model.h",
            name=name,
            NAME=name.upper(),
            size=str(len(content)),
            arena_bytes=str(needs.arena_bytes),
            shapes=", ".join(shapes),
            inputs=str(len(needs.input_shapes)),
            outputs=str(len(Interpreter(model, threads=1).outputs)),
            input_bytes=str(needs.input_bytes),
            check_bytes=str(needs.check_arena_bytes or needs.arena_bytes),
        ),
    }
