"""Saves and restores a network, its optimizer and the random state."""

import json
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from mslite._files import PathLike
from mslite.errors import Error, quoted
from mslite.train.checkpoints import file
from mslite.train.checkpoints.file import Stored
from mslite.train.core import randomness
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Parameter
from mslite.train.nn.cell import Cell
from mslite.train.nn.optimizer import Member, Optimizer
from mslite.train.nn.state import load_state
from mslite.train.parallel.world import world

PREFIX = "mslite/"
"""Starts the name of whatever is not a weight of the network."""

_OPTIMIZER = f"{PREFIX}optimizer/"


def save_checkpoint(
    network: Cell,
    path: PathLike,
    *,
    optimizer: Optimizer | None = None,
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Write the weights; with `optimizer`, also its state and the random state.

    `extra` is anything that JSON can hold, such as the position in the data.
    """
    try:
        facts = {"extra": json.loads(json.dumps(dict(extra or {}), default=_plain))}
    except (RecursionError, TypeError, ValueError) as error:
        raise UsageError(f"extra must be a dict that JSON can hold: {error}") from None
    save(path, network, optimizer, Stored({}, facts))


def load_checkpoint(
    path: PathLike, network: Cell, *, optimizer: Optimizer | None = None, strict: bool = True
) -> dict[str, Any]:
    """Restore what `save_checkpoint` wrote, or any safetensors weights, and return `extra`.

    Nothing changes unless everything fits. Without `strict`, a misfit is skipped with a warning.
    """
    _require_kinds(network, optimizer)
    stored = file.read(path)
    restore(path, stored, network, optimizer, strict)
    extra: dict[str, Any] = stored.facts.get("extra", {})
    return extra


def save(path: PathLike, network: Cell, optimizer: Optimizer | None, more: Stored) -> None:
    _require_kinds(network, optimizer)
    held = network.parameters_dict() | (_training_state(network, optimizer) if optimizer else {})
    arrays = more.arrays | {name: x._known() for name, x in held.items()}
    for name, member, x in _sharded_state(network, optimizer):
        (array,) = world().share([member.zeros() if x is None else x._known()], member.owner)
        if world().rank == 0:
            arrays[name] = array
    if world().rank == 0:
        facts = {"accumulate": optimizer._accumulate} if optimizer else {}
        file.write(path, Stored(arrays, more.facts | facts))


def restore(
    path: PathLike, stored: Stored, network: Cell, optimizer: Optimizer | None, strict: bool = True
) -> None:
    if optimizer and (saved := stored.facts.get("accumulate")) != optimizer._accumulate:
        has = f"was saved with accumulate={saved}" if saved else "holds no optimizer state"
        raise Error(f"'{path}' {has}", "leave the optimizer out, to load only the weights")
    wanted = network._every_path() | (_training_state(network, optimizer) if optimizer else {})
    elsewhere = {name for name, _, x in _sharded_state(network, optimizer) if x is None}
    found = {
        name: x
        for name, x in stored.arrays.items()
        if name in wanted
        or not name.startswith(PREFIX)
        or (optimizer and name.startswith(_OPTIMIZER) and name not in elsewhere)
    }
    if not strict:
        found = {k: x for k, x in found.items() if k in wanted and x.shape == wanted[k].shape}
    try:
        missing, _ = load_state(wanted, found, strict or not found)
    except Error as error:
        raise Error(f"'{path}' does not fit: {error}") from None
    if missing:
        warnings.warn(f"'{path}' has nothing that fits {quoted(missing)}", stacklevel=3)


def _training_state(network: Cell, optimizer: Optimizer) -> dict[str, Parameter]:
    """What this rank holds beside the network's weights."""
    held = {f"{PREFIX}random": randomness.state}
    held |= {_OPTIMIZER + key: x for key, x in optimizer._shared_state().items()}
    for stem, member, is_in_network in _named_members(network, optimizer):
        outside = None if is_in_network else member.weight
        own = {"weight": outside, "accumulated": member.accumulated, **member.state}
        held |= {stem + key: x for key, x in own.items() if x is not None}
    return held


def _sharded_state(
    network: Cell, optimizer: Optimizer | None
) -> Iterator[tuple[str, Member, Parameter | None]]:
    """None stands for what another rank holds."""
    if optimizer and optimizer._owner_count > 1:
        for stem, member, _ in _named_members(network, optimizer):
            for key in optimizer._state_names(member.group.options):
                yield stem + key, member, member.state.get(key)


def _named_members(network: Cell, optimizer: Optimizer) -> Iterator[tuple[str, Member, bool]]:
    """A weight from outside the network, such as one of the loss, goes by its position."""
    names = {id(x): name for name, x in network.parameters_dict().items()}
    for index, member in enumerate(optimizer._members):
        name = names.get(id(member.weight))
        yield f"{_OPTIMIZER}{name or f'#{index}'}/", member, name is not None


def _require_kinds(network: object, optimizer: object) -> None:
    if not isinstance(network, Cell) or not isinstance(optimizer, Optimizer | None):
        raise UsageError(
            f"expected a cell and an optimizer, not {type(network).__name__} and "
            f"{type(optimizer).__name__}",
            "call save_checkpoint(network, path) or load_checkpoint(path, network)",
        )


def _plain(x: Any) -> Any:
    if not hasattr(x, "tolist"):
        raise TypeError(f"it has a {type(x).__name__}")
    return x.tolist()
