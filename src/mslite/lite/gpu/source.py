"""Joins files of `kernels` and a launch's terms into one kernel's source, and its arguments.

A term in lower case is a tensor, `p->name` to the kernel, or None; `HAS_NAME` says which. Any
other is a macro. An int or a float is passed with the launch, so one kernel serves every shape,
and `OVER_NAME(x)` divides by it. A bool or a string is part of the source.
"""

import re
import struct
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from mslite._dtypes import DType
from mslite.lite.gpu.tensors import Tensor

Term: TypeAlias = Tensor | int | float | str | None
Terms: TypeAlias = dict[str, Term]

C_TYPES = {dtype: f"{dtype.numpy.kind}{8 * dtype.numpy.itemsize}" for dtype in DType}
C_TYPES |= {DType.FLOAT16: "u16", DType.FLOAT64: "double", DType.BOOL: "u8"}


class Kernel(NamedTuple):
    name: str
    source: str
    threads: int


class _Form(NamedTuple):
    kernel: Kernel
    numbers: list[str]
    divisors: list[str]
    packing: struct.Struct


@cache
def file(name: str) -> str:
    (path,) = Path(__file__).with_name("kernels").glob(f"{name}.c[lu]")
    return path.read_text()


def assemble(
    name: str, texts: tuple[str, ...], threads: int, terms: Mapping[str, Term]
) -> tuple[Kernel, list[Tensor], bytes]:
    form = _form(name, texts, threads, tuple([(key, _kind(x)) for key, x in terms.items()]))
    numbers = [terms[key] for key in form.numbers]
    for key in form.divisors:
        numbers += _reciprocal(terms[key])
    tensors = [x for x in terms.values() if isinstance(x, Tensor)]
    return form.kernel, tensors, form.packing.pack(*numbers)


def _kind(term: Term) -> object:
    """What the source depends on."""
    if isinstance(term, Tensor):
        return term.dtype
    if isinstance(term, bool):
        return str(int(term))
    return term if term is None or isinstance(term, str) else type(term)


@cache
def _reciprocal(divisor: int) -> tuple[int, int]:
    """For `quotient` in dialect.cl."""
    divisor = max(divisor, 1)
    shift = (divisor - 1).bit_length()
    return (((1 << shift) - divisor) << 32) // divisor + 1, shift


@cache
def _form(
    name: str, texts: tuple[str, ...], threads: int, kinds: tuple[tuple[str, object], ...]
) -> _Form:
    words = set(re.findall(r"\w+", " ".join([*texts, *(x for _, x in kinds if type(x) is str)])))
    tensors: dict[str, str] = {}
    macros, numbers, divisors = {}, {}, []
    for key, kind in kinds:
        is_divisor = f"OVER_{key}" in words
        if kind is None or isinstance(kind, DType):
            macros[f"HAS_{key.upper()}"] = str(int(kind is not None))
            tensors |= {key: C_TYPES[kind]} if kind else {}
        elif isinstance(kind, str):
            macros |= {key: kind} | ({f"OVER_{key}(x)": f"((x) / {key})"} if is_divisor else {})
        elif key in words or is_divisor:
            macros[key], numbers[key] = f"(p->n.{key}_)", "float" if kind is float else "int"
            if is_divisor:
                macros[f"OVER_{key}(x)"] = f"quotient(x, p->n.{key}_factor, p->n.{key}_shift)"
                divisors.append(key)
    fields = [f"{of} {key}_;" for key, of in numbers.items()]
    fields += (f"u32 {key}_factor, {key}_shift;" for key in divisors)
    members = " ".join(f"GLOBAL {of} *{key};" for key, of in tensors.items())
    buffers, pointers = (
        ", ".join(f"{macro}({of}, {key})" for key, of in tensors.items())
        for macro in ("BUFFER", "POINTER")
    )
    lines = [
        f"#define THREADS {threads}",
        file("dialect"),
        f"typedef struct {{ {' '.join(fields)} }} Numbers;",
        f"typedef struct {{ {members} Numbers n; }} Args;",
        f"#define KERNEL ENTRY msl_{name}({buffers}, Numbers numbers)",
        f"#define START const Args args = {{{pointers}, numbers}}, *p = &args",
        *(f"#define {key} {text}" for key, text in macros.items()),
        *texts,
    ]
    packing = struct.Struct("".join(of[0] for of in numbers.values()) + "II" * len(divisors))
    return _Form(Kernel(f"msl_{name}", "\n".join(lines), threads), [*numbers], divisors, packing)
