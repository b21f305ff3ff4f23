"""Runs a step again node by node, to find where its NaN or infinity began."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mslite.errors import Error
from mslite.ir.graph import Node, Value
from mslite.train.core.context import array_of
from mslite.train.core.eager import observed
from mslite.train.core.tensor import Parameter, Tensor

# A healthy weight stays far below this.
_SUSPECT_WEIGHT = 1e6
_GENTLER = "lower the learning rate, or set clip_norm"
_GUARD = f"keep log, sqrt and division away from 0 there; or {_GENTLER}"


class Origin(NamedTuple):
    order: int
    cause: str
    remedy: str


class Tracker:
    """Follows each bad value from its origin, so that one that is masked out gets no blame."""

    def __init__(self, where: str, named: dict[str, Parameter], batch: Sequence[Tensor]) -> None:
        self._where, self._named, self._batch = where, named, batch
        self._origins: dict[Value, Origin] = {}
        for index, x in enumerate(batch):
            if flaw := _flaw(x._value):
                row = np.argwhere(~np.isfinite(x.numpy()))[0, 0]
                cause = f"the data holds {flaw}, in row {row} of the batch's array {index}"
                self._origins[x._value] = Origin(0, cause, "drop or fill such samples")
        for name, x in named.items():
            # A fixed mask may well hold infinities.
            if (flaw := _flaw(x._value)) and (flaw == "NaN" or x.requires_grad):
                cause = f"the weight '{name}' held {flaw} before the step"
                self._origins[x._value] = Origin(0, cause, "start from sound weights")

    def raise_for(self, differentiate: Callable[..., Any]) -> None:
        """Returns only if the loss and the gradients are finite."""
        with observed(self._see), np.errstate(all="ignore"):
            (loss, _), gradients = differentiate(*self._batch)
        if flaw := _flaw(loss._value):
            raise self._error(f"the loss is {flaw}", [loss])
        if bad := [x for x in gradients if _flaw(x._value)]:
            raise self._error(f"a gradient is {_flaw(bad[0]._value)}", bad)

    def _see(self, node: Node) -> None:
        for y in node.outputs:
            if not (flaw := _flaw(y)):
                continue
            bad = [x for x in node.operands if _flaw(x)]
            carriers = [x for x in bad if _flaw(x) == "NaN"] or bad
            if known := [self._origins[x] for x in carriers if x in self._origins]:
                self._origins[y] = min(known)
            elif flaw == "NaN" or not bad:  # Else it is an infinity that the user wrote.
                cause = f"it began as {flaw} in '{node.source}' ({type(node.op).__name__})"
                self._origins[y] = Origin(1 + len(self._origins), cause, _GUARD)

    def _error(self, symptom: str, tensors: Iterable[Tensor]) -> Error:
        origins = (self._origins[x._value] for x in tensors if x._value in self._origins)
        unknown = Origin(0, "it comes from an infinite constant", "use a large finite number")
        order, cause, remedy = min(origins, default=unknown)
        sizes = {
            name: float(np.abs(x.numpy()).max(initial=0))
            for name, x in self._named.items()
            if x.requires_grad
        }
        if order and sizes and sizes[name := max(sizes, key=sizes.__getitem__)] > _SUSPECT_WEIGHT:
            cause += f", after the weight '{name}' had grown to {sizes[name]:.3g}"
            remedy = _GENTLER
        return _stopped(self._where, f"{symptom}: {cause}", remedy)


def ruined_by_update(where: str, named: dict[str, Parameter], ruined: list[Parameter]) -> Error:
    if not ruined:
        cause = "the loss is not finite, though it is when its operations run one by one"
        return _stopped(where, cause, _GENTLER)
    name = next((f"'{name}'" for name, x in named.items() if x is ruined[0]), "of the loss")
    cause = f"the gradients are finite, but the update would ruin the weight {name}"
    return _stopped(where, cause, f"check the schedule and eps; {_GENTLER}")


def _stopped(where: str, cause: str, remedy: str) -> Error:
    return Error(
        f"training stopped at {where}: {cause}. The weights are as before that step", remedy
    )


def _flaw(x: Value) -> str:
    if not x.dtype.is_float or np.isfinite(array := array_of(x)).all():
        return ""
    return "NaN" if np.isnan(array).any() else "infinity"
