"""What all optimizers share: groups, rates, accumulation, clipping, and state split among ranks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from mslite._dtypes import DType
from mslite.errors import quoted
from mslite.ir import operators as ops
from mslite.ir.terms import Term, total
from mslite.train.core.context import current
from mslite.train.core.location import UsageError
from mslite.train.core.options import require_number, whole
from mslite.train.core.tensor import Parameter, Tensor, TensorLike, as_tensor, term, wrap
from mslite.train.nn.schedules import Schedule, rate_at
from mslite.train.ops._promotion import widened
from mslite.train.parallel.exchange import copy_from
from mslite.train.parallel.world import World, world
from mslite.train.transforms.jit import jit

Params: TypeAlias = Iterable[Parameter] | Iterable[Mapping[str, Any]]
Rate: TypeAlias = float | Parameter | Schedule
Options: TypeAlias = dict[str, Any]


@dataclass(eq=False)
class Group:
    rate: Parameter | Schedule
    options: Options


@dataclass(eq=False)
class Member:
    """A weight under an optimizer. Only the rank that is its `owner` holds its state."""

    weight: Parameter
    group: Group
    owner: int = 0
    state: dict[str, Parameter] = field(default_factory=dict)
    accumulated: Parameter | None = None

    def zeros(self) -> Any:
        # Squares and small steps vanish in float16.
        return np.zeros(self.weight.shape, np.promote_types(self.weight.dtype, np.float32))


class Optimizer(ABC):
    """`optimizer(gradients)` updates `optimizer.parameters`, inside `jit` or outside."""

    def __init__(
        self,
        params: Params,
        learning_rate: Rate,
        options: Options,
        clip_norm: float | None,
        clip_value: float | None,
        accumulate: int,
        shard: bool,
    ) -> None:
        for name, limit in ("clip_norm", clip_norm), ("clip_value", clip_value):
            if limit is not None:
                require_number(name, limit, positive=True)
        whole(accumulate, "accumulate")
        self._clip_norm, self._clip_value, self._accumulate = clip_norm, clip_value, accumulate
        self._rate = _held(learning_rate)
        self._members = _members_of(params, Group(self._rate, options))
        self._groups = list(dict.fromkeys(member.group for member in self._members))
        for group in self._groups:
            self._check(group.options)
        self._calls = Parameter(np.int64(0))
        ranks = world() if shard else World()
        self._owner_count = ranks.size
        _deal(self._members, ranks.size)
        self._owned = [member for member in self._members if member.owner == ranks.rank]
        for member in self._owned:
            names = self._state_names(member.group.options)
            member.state = {name: _exactly(member.zeros()) for name in names}
        if accumulate > 1:
            for member in self._members:  # On every rank, as the global norm needs them all.
                member.accumulated = _exactly(member.zeros())
        self._compiled = jit(self._apply)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(member.weight for member in self._members)

    @property
    def learning_rate(self) -> float:
        """The rate of the next update, in groups that have none of their own."""
        return float(wrap(rate_at(self._rate, self._updates())))

    @learning_rate.setter
    def learning_rate(self, rate: TensorLike) -> None:
        if not isinstance(self._rate, Parameter):
            raise UsageError("the learning rate follows a schedule, so it cannot be set")
        if not isinstance(rate, Tensor):
            require_number("learning_rate", rate)
        self._rate.assign(rate)

    def __call__(self, gradients: Iterable[TensorLike]) -> None:
        given = [gradients] if isinstance(gradients, Tensor) else list(gradients)
        remedy = "take them with grad(function, None, optimizer.parameters)"
        if len(given) != len(self._members):
            counts = f"{len(given)} gradients for {len(self._members)} parameters"
            raise UsageError(f"the optimizer got {counts}", remedy)
        tensors = list(map(as_tensor, given))
        for index, (x, weight) in enumerate(zip(tensors, self.parameters, strict=True)):
            if x.shape != weight.shape:
                shapes = f"has shape {x.shape}, and its parameter {weight.shape}"
                raise UsageError(f"gradient {index} {shapes}", remedy)
        if self._owner_count > 1:
            world().meet()
        self._compiled(tensors)
        if self._owner_count > 1:
            for owner in range(self._owner_count):
                copy_from(owner, [m.weight for m in self._members if m.owner == owner])

    @abstractmethod
    def _check(self, options: Options) -> None: ...

    @abstractmethod
    def _state_names(self, options: Options) -> tuple[str, ...]: ...

    @abstractmethod
    def _update(
        self, w: Term, g: Term, state: dict[str, Term], rate: Term, step: Term, options: Options
    ) -> Term:
        """The new weight. `state` is changed in place, and `step` counts from 1.

        Each result costs one pass over memory, if scalars are combined before they meet a tensor.
        """

    def _updates(self) -> Term:
        return (term(self._calls) / self._accumulate).cast(DType.FLOAT32)

    def _apply(self, tensors: Sequence[Tensor]) -> None:
        done = self._updates()
        rates = {group: rate_at(group.rate, done) for group in self._groups}
        self._calls.assign(wrap(term(self._calls) + 1))
        gradients = {
            m: widened(term(x).cast(term(m.weight).dtype))
            for m, x in zip(self._members, tensors, strict=True)
            if _is_trained(m.weight)
        }
        is_due = (term(self._calls) % self._accumulate).equals(0) if self._accumulate > 1 else None
        for member, g in gradients.items():
            if is_due and member.accumulated is not None:
                gradients[member] = term(member.accumulated) + g / self._accumulate
                member.accumulated.assign(wrap(gradients[member].unless(is_due)))
        gradients = self._clipped(gradients)

        def store(target: Parameter, new: Term) -> None:
            old = term(target)
            new = new.cast(old.dtype)
            target.assign(wrap(new.where(is_due, old) if is_due else new))

        for member in filter(gradients.__contains__, self._owned):
            w, group = widened(term(member.weight)), member.group
            state = {name: term(x) for name, x in member.state.items()}
            rate, step = rates[group].cast(w.dtype), done.cast(w.dtype) + 1
            store(
                member.weight, self._update(w, gradients[member], state, rate, step, group.options)
            )
            for name, x in member.state.items():
                store(x, state[name])

    def _clipped(self, gradients: dict[Member, Term]) -> dict[Member, Term]:
        if limit := self._clip_value:
            gradients = {member: g.clip(-limit, limit) for member, g in gradients.items()}
        if gradients and (limit := self._clip_norm):
            norm = total(sum_of(g * g) for g in gradients.values()).apply(ops.Sqrt())
            scale = (limit / (norm + 1e-6)).at_most(1)
            gradients = {member: g * scale.cast(g.dtype) for member, g in gradients.items()}
        return gradients

    def _shared_state(self) -> dict[str, Parameter]:
        """The state that belongs to no one weight."""
        rates = {f"learning_rate.{i}": group.rate for i, group in enumerate(self._groups)}
        return {"calls": self._calls} | {k: x for k, x in rates.items() if isinstance(x, Parameter)}

    def _local_state(self) -> list[Parameter]:
        """Whatever a call can change on this rank."""
        held = (x for m in self._members for x in (m.weight, m.accumulated, *m.state.values()))
        return [*self._shared_state().values(), *(x for x in held if x is not None)]


def sum_of(x: Term) -> Term:
    """All elements added, as a float32 scalar."""
    return widened(x).reshape(x.size).sum(0).reshape().cast(DType.FLOAT32)


def _is_trained(weight: Parameter) -> bool:
    current().guard((id(weight), "requires_grad"), lambda: weight.requires_grad)
    return weight.requires_grad


def _exactly(array: Any) -> Parameter:
    return Parameter(Tensor(array, array.dtype), requires_grad=False)


def _held(rate: Rate) -> Parameter | Schedule:
    if isinstance(rate, Parameter) or callable(rate):
        return rate
    require_number("learning_rate", rate)
    return _exactly(np.float32(rate))


def _members_of(params: Params, default: Group) -> list[Member]:
    members: list[Member] = []
    for entry in _listed(params):
        if not isinstance(entry, Mapping):
            members.append(Member(entry, default))
            continue
        own = {"learning_rate" if key == "lr" else key: x for key, x in entry.items()}
        known = ["params", "learning_rate", *default.options]
        if "params" not in own or own.keys() - known:
            raise UsageError(
                f"a parameter group has the keys {quoted(entry)}",
                f"give 'params', and any of {quoted(known[1:])}",
            )
        rate = _held(own["learning_rate"]) if "learning_rate" in own else default.rate
        group = Group(rate, {key: own.get(key, x) for key, x in default.options.items()})
        members += (Member(x, group) for x in _listed(own["params"]))
    weights = [member.weight for member in members]
    if not weights or not all(isinstance(x, Parameter) and x.dtype.kind == "f" for x in weights):
        raise UsageError("an optimizer needs float parameters", "pass net.trainable_params()")
    if len(set(map(id, weights))) < len(weights):
        raise UsageError("an optimizer is given the same parameter twice", "put it in one group")
    return members


def _listed(params: Any) -> list[Any]:
    is_many = isinstance(params, Iterable) and not isinstance(params, Tensor | Mapping)
    return list(params) if is_many else [params]


def _deal(members: Sequence[Member], rank_count: int) -> None:
    """Give each weight, the largest first, to the rank that has least."""
    loads = [0] * rank_count
    for member in sorted(members, key=lambda member: -member.weight.size):
        member.owner = loads.index(min(loads))
        loads[member.owner] += member.weight.size
