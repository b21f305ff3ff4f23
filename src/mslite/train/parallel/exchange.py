"""Exchanges tensors between ranks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mslite.ir.types import Array
from mslite.train.core import randomness
from mslite.train.core.context import Computed
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Parameter, wrap
from mslite.train.core.trees import flatten, unflatten
from mslite.train.parallel.world import world


def rank() -> int:
    """Which process this is, from 0."""
    return world().rank


def size() -> int:
    """How many processes train together."""
    return world().size


def barrier() -> None:
    """Wait until every rank is here."""
    world().meet()


def broadcast(network: Any) -> None:
    """Give every rank the weights and the random state of rank 0."""
    follow_first([*network.parameters_dict().values(), randomness.state])


def average(tensors: Any, *, weight: float = 1) -> Any:
    """The mean over the ranks of each tensor in a container. `weight` is this rank's share."""
    if size() == 1:
        return tensors
    leaves, structure = flatten(tensors)
    means = weighted_means([x._known() for x in leaves], weight)
    return unflatten(structure, (wrap(Computed.of(x)) for x in means))


def weighted_means(arrays: Sequence[Array], weight: float, is_sum: bool = False) -> list[Array]:
    """They travel as one message. With `is_sum`, the result is not divided by the weights."""
    ends = np.cumsum([x.size for x in arrays], dtype=int)
    total = 1 if is_sum else world().sum(np.array([weight], np.float64))[0]
    if not total > 0:
        raise UsageError(f"the ranks' weights add up to {total}")
    dtype = np.result_type(np.float32, *{x.dtype for x in arrays})
    message = np.empty(sum(x.size for x in arrays), dtype)
    parts = [message[n - x.size : n].reshape(x.shape) for x, n in zip(arrays, ends, strict=True)]
    with np.errstate(all="ignore"):
        for x, part in zip(arrays, parts, strict=True):
            np.multiply(x, dtype.type(weight / total), out=part)
        world().sum(message)
        return [
            part.astype(x.dtype, copy=False) if x.dtype.kind == "f" else part
            for x, part in zip(arrays, parts, strict=True)
        ]


def follow_first(parameters: Sequence[Parameter]) -> None:
    require_same(str([(x.shape, x.dtype) for x in parameters]), "networks")
    copy_from(0, parameters)


def copy_from(root: int, parameters: Sequence[Parameter]) -> None:
    shared = world().share([x._known() for x in parameters], root)
    if rank() != root:
        for parameter, array in zip(parameters, shared, strict=True):
            parameter._value = Computed.of(array)


def is_true_anywhere(fact: bool) -> bool:
    return bool(world().sum(np.array([fact], np.int64))[0])


def require_same(description: str, what: str) -> None:
    if is_true_anywhere(world().share_text(description) != description):
        raise UsageError(
            f"the ranks have different {what}",
            "build the same on every rank, and seed whatever is random in that; "
            "MSLITE_MPI=0 lets each process train alone",
        )
