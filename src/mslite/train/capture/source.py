"""Finds the syntax tree that a code object was compiled from."""

import __future__

import ast
import dis
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

Definition = ast.FunctionDef | ast.Lambda
FUTURE_FLAGS = __future__.annotations.compiler_flag
# These depend on what else was compiled along with a function, as a notebook does it.
_INCIDENTAL = ("PUSH_NULL", "EXTENDED_ARG", "NOP", "RESUME", "PRECALL", "COPY_FREE_VARS")


class Source(NamedTuple):
    node: Definition
    class_name: str | None
    """The innermost class around it, which decides how private names are spelled."""


class NoSourceError(Exception):
    """Says why."""


def find_source(code: CodeType) -> Source:
    file, text = code.co_filename, ""
    for _ in range(2):
        text = "".join(linecache.getlines(file)) or _command(file)
        if text and (found := _search(code, text)):
            return found
        linecache.checkcache(file)  # A module may have been edited and reloaded.
    if text and file != "<string>":
        raise NoSourceError(f"{file} has changed since it was imported")
    raise NoSourceError("Python keeps no source for what comes from the prompt, stdin or exec")


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def _command(file: str) -> str:
    """The program of `python -c`."""
    is_command = file == "<string>" and sys.argv[:1] == ["-c"]
    return sys.orig_argv[-len(sys.argv)] if is_command else ""


def _search(code: CodeType, text: str) -> Source | None:
    """The text counts only if it compiles to the very instructions that would run."""
    sources, compiled = _parse(text, code.co_filename, code.co_flags & FUTURE_FLAGS)
    key = code.co_name, code.co_firstlineno
    candidates = sources.get(key, [])
    if code.co_name == "<lambda>":
        candidates = [source for source in candidates if _is_within(code, source.node)]
    if not candidates:
        return None
    source = min(candidates, key=lambda source: len(ast.dump(source.node)))
    asserts = None
    if "@pytest_ar" in {name for inner in code_objects(code) for name in inner.co_names}:
        found = [node for node in ast.walk(source.node) if isinstance(node, ast.Assert)]
        asserts = {n for node in found for n in range(node.lineno, (node.end_lineno or 0) + 1)}
    wanted = _instructions(code, asserts)
    is_same = any(_instructions(other, asserts) == wanted for other in compiled.get(key, []))
    return source if is_same else None


@lru_cache(maxsize=16)
def _parse(
    text: str, file: str, flags: int
) -> tuple[dict[tuple[str, int], list[Source]], dict[tuple[str, int], list[CodeType]]]:
    """The definitions in a file and their code, by name and first line."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Importing it has given them already.
            tree = ast.parse(text, file)
            module = compile(tree, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    except (SyntaxError, ValueError):
        return {}, {}
    sources: dict[tuple[str, int], list[Source]] = {}
    pending: list[tuple[ast.AST, str | None]] = [(tree, None)]
    while pending:
        node, class_name = pending.pop()
        if isinstance(node, ast.FunctionDef):
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            sources.setdefault((node.name, line), []).append(Source(node, class_name))
        elif isinstance(node, ast.Lambda):
            sources.setdefault(("<lambda>", node.lineno), []).append(Source(node, class_name))
        inner = node.name if isinstance(node, ast.ClassDef) else class_name
        pending += ((child, inner) for child in ast.iter_child_nodes(node))
    compiled: dict[tuple[str, int], list[CodeType]] = {}
    for code in code_objects(module):
        compiled.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return sources, compiled


def _is_within(code: CodeType, node: Any) -> bool:
    """Whether every instruction lies in the body of this lambda, of several on its line."""
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    places: list[Any] = [x.positions for x in dis.get_instructions(code) if x.opname[:2] != "RE"]
    return all(
        start <= (place.lineno, place.col_offset)
        and (place.end_lineno, place.end_col_offset) <= end
        for place in places
        if place.end_col_offset
    )


def _instructions(code: CodeType, asserts: set[int] | None) -> set[tuple[Any, ...]]:
    """What the code does and where. pytest replaces `asserts`, and so moves jumps and returns."""
    found: set[tuple[Any, ...]] = set()
    for inner in code_objects(code):
        for x in dis.get_instructions(inner):
            name = x.opname.replace("LOAD_METHOD", "LOAD_ATTR")
            argument = "" if x.opcode in dis.hasjrel or isinstance(x.argval, CodeType) else x.argval
            line = x.positions and x.positions.lineno
            is_moved = asserts is not None and (
                line in asserts
                or argument is None
                or not name.startswith(("LOAD", "STORE", "BINARY", "COMPARE"))
            )
            if line and name not in _INCIDENTAL and not is_moved:
                spelled = argument if isinstance(argument, frozenset) else repr(argument)
                found.add((name if asserts is None else name[:4], spelled, x.positions))
    return found
