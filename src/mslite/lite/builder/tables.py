"""Writes the C that follows from the Python declarations: structs, operator and kernel tables."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from mslite._dtypes import MAX_RANK, DType
from mslite.ir import file
from mslite.ir.file import container
from mslite.ir.graph import Graph
from mslite.ir.operator import OPERATORS, attribute_types, input_counts
from mslite.ir.operators import If, Loop, Random, Shape
from mslite.ir.operators.pointwise import Pointwise
from mslite.lite.builder.kernels import KernelObject
from mslite.lite.kernels import abi
from mslite.lite.kernels.language.isa import Isa
from mslite.lite.kernels.language.memory import Bytes, Field, Ints

_FIELD_TYPES = {int: "int64_t", float: "double", Ints: "int64_t"}
_POINTER_TYPES = {Bytes: "uint8_t *", abi.Tensors: "msl_ref *"}
_KINDS: dict[Any, str] = {Graph: "GRAPH", float: "FLOAT", tuple[int, ...]: "LIST"}
_PROTOTYPES = {
    "accepts": "int64_t {}(msl_node *);",
    "plan": "int64_t {}(msl_node *);",
    "run": "void {}(msl_node *, int64_t, uint8_t *);",
    "packed_bytes": "int64_t {}(msl_node *);",
    "pack": "void {}(msl_node *);",
}


def header(kernels: Sequence[dict[str, Any]], kept: Collection[str] | None) -> str:
    """generated.h. A cropped core drops what neither its kernels nor its models need."""
    absorbs = any(k["absorbs"] for k in kernels if kept is None or k["name"] in kept)
    longest = max(len(name) for op in list[Any](OPERATORS.values()) for name in attribute_types(op))
    lines = [
        "#pragma once",
        '#include "mslite.h"',
        "#define MSL_WIDE(type, name) union { type name; _Alignas(8) uint64_t name##_wide; }",
        f"#define MSL_IS_CROPPED {int(kept is not None)}",
        f"#define MSL_HAS_ABSORBING {int(absorbs)}",
        f"#define MSL_HAS_CONTROL {int(kept is None or 'subgraph' in kept)}",
        f"#define MSL_FORMAT_VERSION {container.FORMAT_VERSION}",
        f'#define MSL_IDENTIFIER "{container.IDENTIFIER.decode()}"',
        f'#define MSL_MIR_IDENTIFIER "{container.MIR_IDENTIFIER.decode()}"',
        f"#define MSL_ALIGNMENT {container.ALIGNMENT}",
        f"#define MSL_ATTRIBUTE_NAME_BYTES {longest + 1}",
        f"#define MSL_CHECKSUM_BYTES {container.CHECKSUM_BYTES}",
        f'_Static_assert(MSL_MAX_RANK == {MAX_RANK}, "mslite.h is out of step");',
        *(f'_Static_assert(MSL_{t.name} == {int(t)}, "mslite.h is out of step");' for t in DType),
        *(f"#define MSL_OP_{op.__name__.upper()} {op.opcode}" for op in (If, Loop, Random, Shape)),
        *(f"#define MSL_FAULT_{fault.name} {int(fault)}" for fault in abi.Fault),
        *_schema_slots(),
        *_struct("msl_value", abi.Tensor),
        "typedef struct { MSL_WIDE(msl_value *, value); } msl_ref;",
        *_struct("msl_node", abi.Node),
    ]
    return "\n".join(lines) + "\n"


def source(
    objects: Sequence[KernelObject], sets: Sequence[Isa], kept: Collection[str] | None
) -> str:
    """generated.c"""
    faults = ", ".join(f'"{abi.FAULT_TEXTS[fault]}"' for fault in abi.Fault)
    dtypes = ", ".join(f'{{"{dtype}", {dtype.numpy.itemsize}}}' for dtype in DType)
    listed = {
        isa: [k for k in _kernels_of(objects, isa) if kept is None or k["name"] in kept]
        for isa in sets
    }
    needed = {k[role] for own in listed.values() for k in own for role in ("opcode", "absorbs")}
    lines = [
        '#include "cpu.h"',
        '#include "tables.h"',
        f"const char *const msl_fault_texts[] = {{{faults}}};",
        f'const msl_dtype_info msl_dtypes[] = {{{{"?", 0}}, {dtypes}}};',
        *_operators(OPERATORS if kept is None else needed | {If.opcode, Loop.opcode}),
    ]
    for isa, kernels in listed.items():
        lines += _kernels(isa, kernels)
    rows = (f'{{"{isa.name}", has_{isa.name}, kernels_{isa.name}}}' for isa in reversed(sets))
    lines.append(f"const msl_isa msl_isas[] = {{{', '.join(rows)}, {{0}}}};")
    return "\n".join(lines) + "\n"


def _kernels_of(objects: Sequence[KernelObject], isa: Isa) -> list[dict[str, Any]]:
    """By falling priority."""
    kernels = [kernel for item in objects if item.serves(isa) for kernel in item.kernels]
    return sorted(kernels, key=lambda kernel: -kernel["priority"])


def _schema_slots() -> Iterator[str]:
    schema = re.sub(r"//.*", "", Path(file.__file__).with_name("schema.fbs").read_text())
    for table, body in re.findall(r"table (\w+) \{(.*?)\}", schema, re.DOTALL):
        slots = (f"FB_{table}_{name}".upper() for name in re.findall(r"(\w+):", body))
        yield f"enum {{ {', '.join(slots)} }};"


def _struct(name: str, struct: Any) -> Iterator[str]:
    yield "typedef struct {"
    yield from (f"  {_member(member, field)};" for member, field in struct.fields.items())
    yield f"}} {name};"
    yield f'_Static_assert(sizeof({name}) == {struct.size_bytes}, "the kernels differ");'


def _member(name: str, field: Field) -> str:
    if field.annotation in _POINTER_TYPES:
        return f"MSL_WIDE({_POINTER_TYPES[field.annotation]}, {name})"
    extent = f"[{field.inline_count}]" if field.inline_count else ""
    return f"{_FIELD_TYPES[field.annotation]} {name}{extent}"


def _operators(described: Collection[int]) -> Iterator[str]:
    """The others keep their names, for a cropped library to say what it lacks."""
    rows = []
    op: Any
    for opcode, op in sorted(OPERATORS.items()):
        if issubclass(op, Pointwise) and opcode not in described:  # They occur only in programs.
            continue
        kinds = {name: _KINDS.get(kind, "INT") for name, kind in attribute_types(op).items()}
        entries = "".join(f'{{"{name}", MSL_ATTRIBUTE_{kind}}}, ' for name, kind in kinds.items())
        has_list = kinds and opcode in described
        attributes = f"(const msl_attribute_info[]){{{entries}}}" if has_list else "0"
        required, most = input_counts(op)
        mask = sum(1 << index for index in op.shape_operands)
        rows.append(
            f'  {{"{op.__name__}", {attributes}, {opcode}, {mask}, {required}, '
            f"{-1 if most is None else most}, {op.output_count}, {len(kinds) if has_list else 0}}},"
        )
    yield from ["const msl_operator msl_operators[] = {", *rows, "  {0}};"]


def _kernels(isa: Isa, kernels: Sequence[dict[str, Any]]) -> Iterator[str]:
    rows = []
    for kernel in kernels:
        yield from (form.format(kernel[role]) for role, form in _PROTOTYPES.items() if kernel[role])
        members = ["opcode", "absorbs", "state_bytes", "packed_operand", *_PROTOTYPES]
        values = ", ".join(f".{member} = {kernel[member] or 0}" for member in members)
        rows.append(f'  {{.name = "{kernel["name"]}", {values}}},')
    yield from [f"static const msl_kernel kernels_{isa.name}[] = {{", *rows, "  {0}};"]
    yield f"static int has_{isa.name}(void) {{ return {isa.probe}; }}"
