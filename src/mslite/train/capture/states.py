"""A function's variables at one point, on all the paths that reach it.

Paths differ in how they jumped. A variable may lack a value on some of them: after
`if c: return x` it does not matter what the others hold where the function has returned.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mslite.train.capture import merging
from mslite.train.capture.merging import ABSENT, MismatchError, Slot
from mslite.train.core.location import UsageError, user_line
from mslite.train.core.tensor import Tensor

# No jump, continue, the end of a loop, break, return.
RUN, SKIP, DONE, STOP, LEAVE = range(5)
# Two variables that no program can name: how it jumped, and what it returns.
JUMP, RESULT = "<jump>", "<result>"
UNBOUND: Any = object()
REMEDY = "give it a value of one shape and type on every path, and before a loop"


@dataclass(frozen=True, eq=False)
class Partial:
    """A value with gaps: for some jumps, why it is missing."""

    value: Any
    gaps: dict[int, str]

    def error(self) -> UsageError:
        return UsageError(self.gaps[min(self.gaps)], REMEDY)


@dataclass(frozen=True)
class State:
    jumps: frozenset[int]
    values: dict[str, Any]

    def mapped(self, becomes: Mapping[int, tuple[int, ...]], code: Any) -> "State":
        """Each jump becomes some others, or none if it is ruled out. `code` tells which it is."""
        jumps = frozenset(new for old in self.jumps for new in becomes.get(old, (old,)))
        values = {**self.values, JUMP: min(jumps) if len(jumps) == 1 else code}
        for name, x in values.items():
            if isinstance(x, Partial):
                gaps = {new: why for old, why in x.gaps.items() for new in becomes.get(old, (old,))}
                values[name] = _with_gaps(x.value, gaps, jumps)
        return State(jumps, values)

    def only(self, jumps: frozenset[int] | set[int]) -> "State":
        return self.mapped(dict.fromkeys(self.jumps - jumps, ()), self.values[JUMP])

    def is_like(self, other: "State") -> bool:
        pairs = ((_opened(self, name), _opened(other, name)) for name in self.values)
        return self.jumps == other.jumps and all(
            a.value is b.value and a.gaps.keys() == b.gaps.keys() for a, b in pairs
        )

    def contents(self, state: "State") -> Iterator[tuple[Slot, Any]]:
        """The slots of this form, and what `state` has in them."""
        for name in self.values:
            yield from merging.contents(_opened(self, name).value, self._given(state, name))

    def filled(self, tensors: list[Tensor], sources: list["State"]) -> "State":
        remaining, values = iter(tensors), {}
        for name, x in self.values.items():
            given = [self._given(source, name) for source in sources]
            value = merging.filled(_opened(self, name).value, remaining, given)
            values[name] = x if x is UNBOUND else _with_gaps(value, _opened(self, name).gaps)
        return replace(self, values=values)

    def _given(self, state: "State", name: str) -> Any:
        is_wanted = state.jumps - _opened(self, name).gaps.keys()
        return _opened(state, name).value if is_wanted else ABSENT


def shared_form(a: State, b: State, is_inner: Callable[[Any], bool]) -> State:
    jumps, values = a.jumps | b.jumps, {}
    for name in a.values:
        if a.values[name] is b.values[name] and not isinstance(a.values[name], Partial):
            values[name] = a.values[name]
            continue
        one, other = _opened(a, name), _opened(b, name)
        gaps = other.gaps | one.gaps
        sides = [(x.value, side.jumps - gaps.keys()) for x, side in ((one, a), (other, b))]
        sides = [side for side in sides if side[1]]
        value = ABSENT
        if len(sides) == 2:
            try:
                value = merging.shared_form(one.value, other.value, name != RESULT)
            except MismatchError as error:
                if name == RESULT:
                    raise UsageError(f"the result is {error}", "make them agree") from None
                # It stays on the path that goes on, if the other has jumped further away.
                sides.sort(key=lambda side: min(side[1]))
                why = f"'{name}' is {error} through the branch or loop at {user_line()}"
                gaps |= dict.fromkeys(sides.pop()[1], why)
                sides = [side for side in sides if min(side[1]) not in gaps]
                gaps |= {} if sides else dict.fromkeys(jumps - gaps.keys(), why)
        if len(sides) == 1:
            value = merging.lone_form(sides[0][0], is_inner)
        values[name] = _with_gaps(value, gaps, jumps)
    return State(jumps, values)


def _opened(state: State, name: str) -> Partial:
    x = state.values[name]
    if x is UNBOUND:
        why = f"'{name}' has no value on some path through the branch or loop at {user_line()}"
        return Partial(ABSENT, dict.fromkeys(state.jumps, why))
    return x if isinstance(x, Partial) else Partial(x, {})


def _with_gaps(value: Any, gaps: dict[int, str], jumps: frozenset[int] | None = None) -> Any:
    return Partial(ABSENT if gaps.keys() == jumps else value, gaps) if gaps else value
