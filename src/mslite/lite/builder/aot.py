"""Compiles kernel modules to object files that need no Python.

Run as `python -m mslite.lite.builder.aot [MODULE STEM]...`, in a process of its own: numba reads
its options, and the kernels their instruction set, on import.
"""

import importlib
import json
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from mslite._files import replacing
from mslite.lite.builder.codegen import target_machine
from mslite.lite.kernels.language.functions import FUNCTIONS, Function, c_type, symbol_of
from mslite.lite.kernels.language.isa import TRIPLE
from mslite.lite.kernels.language.kernel import Kernel


@cache
def _machine() -> Any:
    # Loops with constant bounds must unroll fully, or a tile's sums live in memory. The others
    # are left alone: kernels choose their own vectors and unrolling.
    for option in "-unroll-threshold=6000", "-unroll-runtime=false", "-unroll-allow-partial=false":
        llvm.set_option("", option)
    return target_machine()


@cache
def _context() -> Any:
    return cpu_target.target_context.with_aot_codegen("mslite").subtarget(enable_nrt=False)


def _parse(assembly: str) -> Any:
    module = llvm.parse_assembly(assembly)
    module.triple, module.data_layout = TRIPLE, str(_machine().target_data)
    return module


@cache
@global_compiler_lock
def _lower(function: Function) -> Any:
    """An unoptimized module that defines the function's symbol, with C's calling convention."""
    context, signature = _context(), function.signature
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline, flags.nrt, flags.error_model = True, False, "numpy"
    library = context.codegen().create_library(function.symbol)
    compiled = compiler.compile_extra(
        context.typing_context,
        context,
        function.body,
        signature.args,
        signature.return_type,
        flags,
        locals={},
        library=library,
    )

    entry = ir.Function(ir.Module(), c_type(context, signature), function.symbol)
    entry.attributes.add("alwaysinline" if function.inlined else "noinline")
    entry.attributes.add("nounwind")
    entry.section = f".text.{function.symbol}"  # So that the linker can drop it.
    build = ir.IRBuilder(entry.append_basic_block())
    inner = context.declare_function(entry.module, compiled.fndesc)
    # Numba's error status is dropped: kernels report faults through the node.
    _, result = context.call_conv.call_function(
        build, inner, signature.return_type, signature.args, entry.args
    )
    if signature.return_type == types.none:
        build.ret_void()
    else:
        widened = signature.return_type == types.boolean
        build.ret(build.zext(result, entry.ftype.return_type) if widened else result)

    library.finalize()  # Links in the builtins that it calls.
    module = _parse(library.get_llvm_str())
    module.link_in(_parse(str(entry.module)))
    _keep_only(module, {function.symbol})
    return module


def _keep_only(module: Any, exported: set[str]) -> None:
    for symbol in [*module.functions, *module.global_variables]:
        if not symbol.is_declaration and symbol.name not in exported:
            symbol.linkage = "internal"


def compile_module(source: ModuleType) -> Any:
    """The module's routines, with every inline function that they use, optimized."""
    routines = [
        function
        for function in FUNCTIONS.values()
        if function.body.__module__ == source.__name__ and not function.inlined
    ]
    module, pending, seen = _parse(""), list(routines), set(routines)
    while pending:
        part = _lower(pending.pop())
        module.link_in(part, preserve=True)
        for declared in part.functions:
            callee = FUNCTIONS.get(declared.name)
            if callee and callee.inlined and callee not in seen:
                seen.add(callee)
                pending.append(callee)
    _keep_only(module, {function.symbol for function in routines})
    for function in routines:
        module.get_function(function.symbol).visibility = "hidden"

    for _ in range(2):  # The second run sees the loop bounds that the first made constant.
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
        passes = llvm.create_pass_builder(_machine(), tuning)
        passes.getModulePassManager().run(module, passes)
    return module


def describe_kernels(source: ModuleType) -> list[dict[str, Any]]:
    def symbol(function: Any) -> str | None:
        return symbol_of(function) if function else None

    return [
        {
            "name": name,
            "opcode": kernel.op.opcode,
            "absorbs": kernel.absorbs.opcode if kernel.absorbs else 0,
            "priority": kernel.priority,
            "state_bytes": kernel.state.size_bytes if kernel.state else 0,
            "packed_operand": kernel.packing.operand if kernel.packing else 0,
            "accepts": symbol(kernel.accepts),
            "plan": symbol(kernel.plan),
            "run": symbol(kernel.run),
            "packed_bytes": symbol(kernel.packing and kernel.packing.size),
            "pack": symbol(kernel.packing and kernel.packing.fill),
        }
        for name, kernel in vars(source).items()
        if isinstance(kernel, Kernel)
    ]


def main(names: list[str], stems: list[str]) -> None:
    for name, stem in zip(names, stems, strict=True):
        source = importlib.import_module(name)
        module = compile_module(source)
        results = {
            ".bc": module.as_bitcode(),
            ".o": _machine().emit_object(module),
            ".json": json.dumps(describe_kernels(source)).encode(),
        }
        for suffix, content in results.items():
            with replacing(Path(stem + suffix)) as file:
                file.write(content)


if __name__ == "__main__":
    main(sys.argv[1::2], sys.argv[2::2])
