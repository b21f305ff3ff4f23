"""Follows one call's control flow: in Python while it can, and in the graph when it must."""

from collections.abc import Callable, Iterator
from types import CellType
from typing import Any

from mslite.train.capture import effects, subgraphs
from mslite.train.capture.counted import Counted, counted
from mslite.train.capture.numbers import Number, truth
from mslite.train.capture.states import DONE, JUMP, LEAVE, RESULT, RUN, SKIP, STOP, UNBOUND, State
from mslite.train.core.context import current
from mslite.train.core.location import UsageError

Block = Callable[[], None]
# Past this many rounds, a Loop node saves more in compiling than it costs in running.
MAX_UNROLLED = 128
# A loop that a tensor can end, and that only Python can walk, has an If node for each round.
MAX_GUARDED_ROUNDS = 1000


class Frame:
    def __init__(self, variables: Any) -> None:
        """`variables` is a function that names them all, and so holds their cells."""
        cells = zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True)
        self._cells = {**dict(cells), JUMP: CellType(RUN), RESULT: CellType()}
        self._jumps = frozenset([RUN])

    def result(self) -> Any:
        return self._cells[RESULT].cell_contents

    def leave(self, value: Any) -> None:
        self._turn(RUN, LEAVE)
        self._cells[RESULT].cell_contents = value

    def stop(self) -> None:
        self._turn(RUN, STOP)

    def skip(self) -> None:
        self._turn(RUN, SKIP)

    def proceed(self, rest: Block) -> None:
        self._when(RUN, rest)

    def clean_up(self, block: Block) -> None:
        """Run a `finally`, on whichever path has come here."""
        if len(self._jumps) > 1:
            raise UsageError(
                "jit cannot capture a jump that depends on a tensor out of a try with a finally",
                "move the return, break or continue after the try",
            )
        (jump,) = self._jumps
        self._turn(jump, RUN)
        block()
        self._turn(RUN, jump)

    def branch(self, condition: Any, then: Block | None, otherwise: Block | None) -> None:
        if isinstance(condition, Number):
            start = self._save()
            self._split(condition, (start, then), (start, otherwise))
        elif block := then if condition else otherwise:
            block()

    def repeat_while(self, test: Callable[[], Any], body: Block, orelse: Block | None) -> None:
        def check() -> None:
            if isinstance(going := test(), Number):
                self._restore(self._save().mapped({RUN: (RUN, DONE)}, (1 - going) * DONE))
            elif not going:
                self._turn(RUN, DONE)

        def one_round(_: Any = None) -> None:
            body()
            self._turn(SKIP, RUN)
            self._when(RUN, check)

        check()
        while self._jumps == {RUN}:
            one_round()
        if RUN in self._jumps:
            self._loop(subgraphs.ENDLESS, one_round)
        self._end_loop(orelse)

    def repeat_for(
        self, iterable: Any, is_new: bool, body: Callable[[Any], None], orelse: Block | None
    ) -> None:
        def one_round(item: Any) -> None:
            body(item)
            self._turn(SKIP, RUN)

        is_shared = isinstance(iterable, Iterator) and not is_new
        items = counted(iterable) if current().is_tracing else None
        if items and not (is_shared and isinstance(items.count, int)):
            self._count(items, one_round)
        else:
            self._unroll(iter(iterable), one_round, is_shared)
        self._turn(RUN, DONE)
        self._end_loop(orelse)

    def _count(self, items: Counted, one_round: Callable[[Any], None]) -> None:
        def loop(collects: bool = True) -> None:
            first = items.taken
            count = items.count - first if first else items.count
            self._loop(count, lambda i: one_round(items.item(i + first if first else i)), collects)

        if not isinstance(items.count, int):
            return loop()
        is_long = MAX_UNROLLED < items.count < subgraphs.ENDLESS
        # The first round is Python's, so what it defines has a value after the loop.
        while self._jumps == {RUN} and items.taken < items.count:
            one_round(next(items))
            if is_long and items.taken == 1 and self._jumps == {RUN} and self._attempt(loop, False):
                return None
        left = items.count - items.taken
        if RUN not in self._jumps or not left:
            return None
        if left > MAX_GUARDED_ROUNDS:
            return loop()
        return None if self._attempt(loop, True) else self._unroll(items, one_round, False)

    def _attempt(self, loop: Callable[[bool], None], collects: bool) -> bool:
        """Try a Loop node. A body that needs its counter in Python refuses before any effect."""
        start, book = self._save(), effects.ledger()
        spoiled = dict(book.spoiled)
        try:
            loop(collects)
        except UsageError:
            self._restore(start)
            book.spoiled = spoiled
            return False
        return True

    def _unroll(
        self, items: Iterator[Any], one_round: Callable[[Any], None], is_shared: bool
    ) -> None:
        if is_shared:
            effects.changing(items, "advancing an iterator")
        guarded = 0
        for item in items:
            self._when(RUN, lambda item=item: one_round(item))  # type: ignore[misc]
            if RUN not in self._jumps:
                return
            guarded += len(self._jumps) > 1
            if guarded > (0 if is_shared else MAX_GUARDED_ROUNDS):
                raise UsageError(
                    "a tensor ends this loop over an iterator that is kept in a variable, or has "
                    f"more than {MAX_GUARDED_ROUNDS} items",
                    "loop over a range or a tensor, or use while",
                )

    def _loop(self, limit: Any, one_round: Callable[[Any], None], collects: bool = True) -> None:
        is_endless = isinstance(limit, int) and limit > subgraphs.ENDLESS // 2

        def step(state: State, iteration: Number) -> State:
            self._restore(state)
            one_round(iteration)
            return self._save()

        final = subgraphs.loop(self._save(), limit, step, collects)
        self._restore(final.only(final.jumps - {RUN}) if is_endless else final)

    def _end_loop(self, orelse: Block | None) -> None:
        def finish() -> None:
            self._turn(DONE, RUN)
            if orelse:
                orelse()

        self._turn(STOP, RUN)
        self._when(DONE, finish) if orelse else finish()

    def _when(self, jump: int, block: Block) -> None:
        if self._jumps == {jump}:
            block()
        elif jump in self._jumps:
            start = self._save()
            arms = (start.only({jump}), block), (start.only(self._jumps - {jump}), None)
            self._split(start.values[JUMP] == jump, *arms)

    def _split(self, condition: Number, *arms: tuple[State, Block | None]) -> None:
        def run(state: State, block: Block | None) -> Callable[[], State]:
            def arm() -> State:
                self._restore(state)
                if block:
                    block()
                return self._save()

            return arm

        self._restore(subgraphs.branch(condition, [run(*arm) for arm in arms]))

    def _turn(self, old: int, new: int) -> None:
        """The paths that have jumped in one way now count as having jumped in another."""
        if old in self._jumps:
            state = self._save()
            code = state.values[JUMP]
            is_settled = self._jumps <= {old, new}
            code = new if is_settled else code + (code == old) * (new - old)
            self._restore(state.mapped({old: (new,)}, code))

    def _save(self) -> State:
        return State(self._jumps, {name: _held(cell) for name, cell in self._cells.items()})

    def _restore(self, state: State) -> None:
        self._jumps = state.jumps
        for name, cell in self._cells.items():
            cell.cell_contents = state.values[name]
            if state.values[name] is UNBOUND:
                del cell.cell_contents


def choose(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if condition else otherwise()`"""
    if not isinstance(known := truth(condition), Number):
        return then() if known else otherwise()
    frame = Frame(lambda: ())
    frame.branch(known, lambda: frame.leave(then()), lambda: frame.leave(otherwise()))
    return frame.result()


def _held(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND
