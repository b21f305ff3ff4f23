"""Finds the cells and parameters that an exported function can reach, and their names."""

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any

from mslite.ir.graph import unique_name
from mslite.train.core.tensor import Parameter, Tensor
from mslite.train.nn.cell import Cell

Members = list[tuple[str, Cell | Parameter]]


def members_of(network: Any) -> Members:
    """The cell itself, or what the function's variables hold, each under its variable's name."""
    members: Members = []
    seen: set[int] = set()
    waiting = [("", network)]
    for name, held in waiting:  # It grows meanwhile. The nearest name comes first.
        if id(held) not in seen:
            seen.add(id(held))
            if isinstance(held, Cell | Parameter):
                members.append((name, held))
            else:
                waiting += _held_by(name, held)
    return members


def _held_by(name: str, holder: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(holder, list | tuple | dict):
        items = holder.items() if isinstance(holder, dict) else enumerate(holder)
        yield from ((f"{name}.{k}", x) for k, x in items if isinstance(x, Cell | Parameter))
    elif isinstance(holder, functools.partial):
        yield from ((name, x) for x in (holder.func, *holder.args))
        yield from holder.keywords.items()
    elif inspect.ismethod(holder):
        yield from ((name, holder.__self__), (name, holder.__func__))
        if not isinstance(holder.__self__, Cell):
            yield from getattr(holder.__self__, "__dict__", {}).items()
    elif callable(holder) and hasattr(holder, "__wrapped__"):
        yield name, holder.__wrapped__
    elif inspect.isfunction(holder) and not str(holder.__module__).startswith("mslite."):
        for variable, cell in zip(
            holder.__code__.co_freevars, holder.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # It has no value yet.
                yield variable, cell.cell_contents
        yield from _globals_read(holder.__code__, holder.__globals__)


def _globals_read(code: CodeType, scope: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    yield from ((name, scope[name]) for name in code.co_names if name in scope)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _globals_read(inner, scope)


@contextmanager
def evaluating(members: Members) -> Iterator[None]:
    """Every cell is in evaluation mode meanwhile, and then as it was."""
    roots = [root for _, root in members if isinstance(root, Cell)]
    modes = [(cell, cell.training) for root in roots for _, cell in root.cells_and_names()]
    try:
        for root in roots:
            root.set_train(False)
        yield
    finally:
        for cell, mode in modes:
            cell.training = mode


def parameter_names(members: Members, used: Sequence[Tensor]) -> dict[int, str]:
    """By id. They are paths within the cell, after its variable's name if there are several."""
    ids = {id(x) for x in used if isinstance(x, Parameter)}
    owned = [(name, x.parameters_dict()) for name, x in members if isinstance(x, Cell)]
    owned = [(name, held) for name, held in owned if not ids.isdisjoint(map(id, held.values()))]
    found = [
        (f"{name}.{path}" if name and len(owned) > 1 else path, x)
        for name, held in owned
        for path, x in held.items()
    ]
    found += [(x.name or name, x) for name, x in members if isinstance(x, Parameter)]
    found += [(x.name, x) for x in used if isinstance(x, Parameter)]
    names: dict[int, str] = {}
    taken: set[str] = set()
    for name, x in found:
        if id(x) in ids and id(x) not in names:
            names[id(x)] = unique_name(name or "parameter", taken)
    return names
