"""The base of layers and networks."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from mslite.ir.types import Array
from mslite.train.capture import captured
from mslite.train.core.context import current
from mslite.train.core.location import UsageError, inside_layer
from mslite.train.core.tensor import Parameter, Tensor, TensorLike
from mslite.train.nn.state import load_state


class _Running(threading.local):
    paths: dict[int, str] | None = None
    """By id, the name of each cell within the outermost one that is running."""


_running = _Running()


class Cell:
    """Computes in `construct`, with the parameters and cells that its attributes hold.

    Those inside lists, tuples and dicts count too. A cell starts in evaluation mode.
    """

    training = False

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise UsageError(f"{type(self).__name__} has no construct method", "define it")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args = tuple(Tensor(x) if isinstance(x, np.ndarray) else x for x in args)
        kwargs = {k: Tensor(x) if isinstance(x, np.ndarray) else x for k, x in kwargs.items()}
        outer = _running.paths
        paths = _running.paths = outer or {id(c): path for path, c in self.cells_and_names()}
        try:
            # The outermost cell has no name: its own operations go by their lines.
            is_ours = type(self).__module__.startswith("mslite.")
            with inside_layer(paths.get(id(self)) or type(self).__name__ * is_ours):
                return captured(self.construct)(*args, **kwargs)
        finally:
            _running.paths = outer

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("__") and (context := current()).is_tracing:
            attributes = vars(self)
            if name in attributes or name == "training":
                context.guard((id(self), name), lambda: attributes.get(name, False))
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_data = isinstance(value, Tensor | np.ndarray) and not isinstance(value, Parameter)
        if is_data and isinstance(vars(self).get(name), Parameter):
            raise UsageError(
                f"'{name}' is a Parameter, and what replaces it would be neither trained nor saved",
                f"call {name}.assign(...), or first delete the attribute",
            )
        super().__setattr__(name, value)

    def set_train(self, mode: bool = True) -> Self:
        """Switch this cell and those inside it between training and evaluation."""
        for _, cell in self.cells_and_names():
            cell.training = bool(mode)
        return self

    def cells_and_names(self) -> list[tuple[str, "Cell"]]:
        """This cell, under "", and each one inside it, under a path such as "blocks.0.conv"."""
        return [(path, x) for path, x in _members(self, "", set()) if isinstance(x, Cell)]

    def parameters_dict(self) -> dict[str, Parameter]:
        """Every parameter by its path. One that is shared appears once."""
        return {path: x for path, x in _members(self, "", set()) if isinstance(x, Parameter)}

    def trainable_params(self) -> list[Parameter]:
        parameters, context = self.parameters_dict().values(), current()
        for x in parameters:
            context.guard((id(x), "requires_grad"), lambda x=x: x.requires_grad)  # type: ignore[misc]
        return [x for x in parameters if x.requires_grad]

    def state_dict(self) -> dict[str, Array]:
        """A copy of every parameter, by its path. One that is shared appears under each path."""
        return {path: x.numpy() for path, x in self._every_path().items()}

    def load_state_dict(
        self, state: Mapping[str, TensorLike], *, strict: bool = True
    ) -> tuple[list[str], list[str]]:
        """Set parameters from arrays by path, PyTorch's too. On an error, nothing has changed.

        It gives the missing and the unexpected names, which are errors if it is `strict`.
        """
        return load_state(self._every_path(), state, strict)

    def _every_path(self) -> dict[str, Parameter]:
        members = _members(self, "", set(), repeats=True)
        return {path: x for path, x in members if isinstance(x, Parameter)}

    def _members(self) -> dict[Any, Any]:
        """What to search for cells and parameters, by the names that they go under."""
        return vars(self)

    def __repr__(self) -> str:
        count = sum(x.size for x in self.parameters_dict().values())
        return f"<{type(self).__name__} with {count:,} weights>"


def _members(
    holder: Any, path: str, seen: set[int], repeats: bool = False
) -> Iterator[tuple[str, Cell | Parameter]]:
    if id(holder) in seen:
        return
    inner: Any = ()
    if isinstance(holder, Cell | Parameter):
        yield path, holder
        inner = holder._members().items() if isinstance(holder, Cell) else ()
    elif isinstance(holder, dict):
        inner = holder.items()
    elif isinstance(holder, list | tuple):
        inner = enumerate(holder)
    elif callable(holder) and hasattr(holder, "__wrapped__"):  # Such as recompute(cell).
        yield from _members(holder.__wrapped__, path, seen, repeats)
    seen.add(id(holder))
    for name, member in inner:
        if not isinstance(member, int | float | str | None):
            yield from _members(member, f"{path}.{name}" if path else str(name), seen, repeats)
    if repeats:
        seen.remove(id(holder))
