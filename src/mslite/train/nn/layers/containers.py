"""Cells that hold a row of cells."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from mslite.train.capture import captured
from mslite.train.core.location import UsageError
from mslite.train.nn.cell import Cell

Step = Callable[..., Any]


class _Row(Cell):
    """Its cells go under "0", "1" and so on, or under the keys of a dict."""

    def __init__(self, *cells: Step | Iterable[Step] | Mapping[str, Step]) -> None:
        given: Any = cells
        if len(cells) == 1 and isinstance(cells[0], Iterable) and not callable(cells[0]):
            given = cells[0]
        pairs = given.items() if isinstance(given, Mapping) else enumerate(given)
        # Replaced at each change and never edited, which is how jit sees the change.
        self._cells = {str(name): _checked(cell) for name, cell in pairs}

    def append(self, cell: Step) -> Self:
        number = len(self)
        while str(number) in self._cells:
            number += 1
        self._cells = {**self._cells, str(number): _checked(cell)}
        return self

    def extend(self, cells: Iterable[Step]) -> Self:
        for cell in list(cells):
            self.append(cell)
        return self

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cells.values())

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            kind = SequentialCell if isinstance(self, SequentialCell) else CellList
            return kind(dict(list(self._cells.items())[index]))
        return self._cells[self._name(index)]

    def __setitem__(self, index: int | str, cell: Step) -> None:
        self._cells = {**self._cells, self._name(index): _checked(cell)}

    def _name(self, index: int | str) -> str:
        if isinstance(index, str) and index in self._cells:
            return index
        if isinstance(index, str) or not -len(self) <= index < len(self):
            raise UsageError(f"there is no cell {index!r} among {list(self._cells)}")
        return list(self._cells)[index]

    def _members(self) -> dict[Any, Any]:
        return {**self._cells, **{name: x for name, x in vars(self).items() if name != "_cells"}}


class SequentialCell(_Row):
    """Passes its input through cells or functions in turn. They may come in a list or a dict."""

    def construct(self, x: Any) -> Any:
        for step in self:
            x = step(x) if isinstance(step, Cell) else captured(step)(x)
        return x


class CellList(_Row):
    """A list of cells, for a `construct` to use as it likes."""

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise UsageError("a CellList cannot be called", "loop over it, or use nn.SequentialCell")


def _checked(cell: Any) -> Any:
    if isinstance(cell, type):
        raise UsageError(f"{cell.__name__} is a class, not a cell", f"write {cell.__name__}()")
    if not callable(cell):
        raise UsageError(f"expected a cell or a function, but got {type(cell).__name__}")
    return cell
