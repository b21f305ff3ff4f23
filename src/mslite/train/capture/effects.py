"""Keeps track of Python objects during a trace, to refuse what a graph would get wrong."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from mslite.train.core.context import current
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Parameter, Tensor
from mslite.train.core.tracing import Trace

UNDER_CONDITION = "in a branch or loop that depends on a tensor"
MAX_NESTING = 16  # The runtime's limit.
CONTENTS = "<contents>"


@dataclass
class Region:
    """A branch, a round, or the whole trace. Objects go by id, and are held to keep it theirs."""

    made: dict[int, Any] = field(default_factory=dict)
    appended: dict[int, tuple[list[Any], list[Any]]] | None = None
    """In a round that can collect rows: each outer list, and what is appended to it."""


@dataclass
class Ledger:
    regions: list[Region] = field(default_factory=lambda: [Region()])
    made: dict[int, Any] = field(default_factory=dict)
    aliases: dict[int, tuple[Any, set[int]]] = field(default_factory=dict)
    """Each object that came out of a branch or went into one, and all those that it may be."""
    spoiled: dict[int, tuple[Any, str, str]] = field(default_factory=dict)
    """What must not be read any more, with the cause and the remedy."""
    earlier: dict[Any, Any] = field(default_factory=dict)
    """What outer variables held before `+=` or `append` changed them."""
    stand_ins: dict[Any, Any] = field(default_factory=dict)


def ledger() -> Ledger:
    context = current()
    if not isinstance(context, Trace):
        return Ledger()  # A rewritten function has outlived its trace.
    if Ledger not in context.notes:
        context.notes[Ledger] = Ledger()
    found: Ledger = context.notes[Ledger]
    return found


def is_conditional() -> bool:
    return len(ledger().regions) > 1


@contextmanager
def conditional(region: Region) -> Iterator[None]:
    regions = ledger().regions
    if len(regions) > MAX_NESTING:
        raise UsageError(
            f"branches and loops on tensors are nested more than {MAX_NESTING} deep",
            "an elif counts as a level, so return early or use ops.where; and if a function calls "
            "itself until a tensor says to stop, write a while loop",
        )
    regions.append(region)
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        # Were it left as it is, a handler could take it for something that every call raises.
        raise UsageError(
            f"{type(error).__name__} is raised {UNDER_CONDITION}: {error}",
            "make every path valid, because jit follows them all",
        ) from error
    finally:
        regions.pop()


class Unsuppressed:
    """Entered outside a context manager and again inside, it raises what that would swallow."""

    refusal: UsageError | None = None

    def __enter__(self) -> "Unsuppressed":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, UsageError):
            self.refusal = error
        elif self.refusal and not error:
            raise self.refusal


def made(x: Any) -> Any:
    """Note that `x` is new, so that the region that made it may change it."""
    book = ledger()
    book.made[id(x)] = book.regions[-1].made[id(x)] = x
    return x


def items_of(x: Any) -> list[Any]:
    return [*x, *x.values()] if isinstance(x, dict) else list(x)


def remember(x: Any) -> None:
    """An outer container is added to. If it is read after that, the graph depends on its past."""
    book, key = ledger(), (id(x), CONTENTS)
    if isinstance(x, list | dict | set | deque) and not (id(x) in book.made or key in book.earlier):
        book.earlier[key] = items_of(x)


def refuse_if_conditional(what: str) -> None:
    if is_conditional():
        raise UsageError(
            f"jit cannot capture {what} {UNDER_CONDITION}",
            "keep the value in a local variable or a Parameter, and act on it afterwards",
        )


def changing(x: Any, what: str) -> None:
    """`x` is about to be changed in place."""
    book = ledger()
    if not isinstance(x, Tensor) and id(x) not in book.regions[-1].made:
        refuse_if_conditional(what)
    for stand_in in book.stand_ins.values():
        if stand_in.latest is getattr(x, "latest", x):
            for other in (name for name in (stand_in, stand_in.latest) if name is not x):
                cause = "this tensor was changed in place under another name"
                book.spoiled[id(other)] = other, cause, "make it a Parameter"
    if id(x) not in book.aliases:
        return
    ids, remedy = book.aliases[id(x)][1], "change a copy: Tensor(x), list(x) or dict(x)"
    for other, others in book.aliases.values():
        if other is not x and not ids.isdisjoint(others):
            if id(other) in ids and _outlives_trace(other):
                raise UsageError(
                    "this changes in place what may be an argument or an outer value, depending "
                    "on a tensor",
                    remedy,
                )
            cause = "this value may have been changed in place under another name"
            book.spoiled[id(other)] = other, f"{cause}, depending on a tensor", remedy


def may_be(merged: Any, sources: list[Any]) -> None:
    """Note that eager code would have one of `sources` itself where jit has `merged`."""
    aliases = ledger().aliases
    ids = {id(merged)}
    for source in sources:
        if isinstance(source, Tensor | list | dict):
            ids |= aliases.setdefault(id(source), (source, {id(source)}))[1]
    aliases[id(merged)] = merged, ids


def may_be_same(a: Any, b: Any) -> bool:
    aliases = ledger().aliases
    if a is b or id(a) not in aliases or id(b) not in aliases:
        return False
    return not aliases[id(a)][1].isdisjoint(aliases[id(b)][1])


def _outlives_trace(x: Any) -> bool:
    if not isinstance(x, Tensor):
        return id(x) not in ledger().made
    if isinstance(x, Parameter) or not isinstance(x._owner, Trace):
        return True
    return any(x is given for given in x._owner.arguments)
