"""Lets a dynamic size act as a number in the user's code, as in `x.shape[1] ** -0.5`.

Sums, products and quotients of sizes are sizes, which the IR knows. The rest becomes a tensor,
which it does not, so those operators are added here.
"""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from mslite.ir.dims import Symbolic
from mslite.train.core.location import UsageTypeError
from mslite.train.core.tensor import Tensor


def _extend(name: str, function: Callable[..., Any]) -> None:
    on_sizes = vars(Symbolic).get(name)

    def method(size: Symbolic, *others: Any) -> Any:
        if on_sizes and not isinstance(others[0], Tensor | float | np.floating):
            return on_sizes(size, *others)
        return function(Tensor(size), *others)

    setattr(Symbolic, name, method)


def _refuse(size: Symbolic) -> NoReturn:
    raise UsageTypeError(
        "a dynamic size is not known while exporting, so Python cannot use it as a number",
        "use operators and ops on it, such as ops.sqrt(n) or ops.arange(n)",
    )


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow":
    _extend(f"__{_name}__", getattr(Tensor, f"__{_name}__"))
    _extend(f"__r{_name}__", getattr(Tensor, f"__r{_name}__"))
for _name in "neg", "lt", "le", "gt", "ge":
    _extend(f"__{_name}__", getattr(operator, _name))
Symbolic.__index__ = _refuse  # type: ignore[attr-defined]
