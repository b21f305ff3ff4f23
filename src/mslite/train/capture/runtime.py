"""Everything that a rewritten function calls, under the names that `expressions` gives them."""

from types import FunctionType
from typing import Any

from mslite.train.capture import access, calls, effects, frame, guards, numbers, operations
from mslite.train.capture.guards import guard_names
from mslite.train.core.location import UsageError

__all__ = ["Runtime", "guard_names"]


class Runtime:
    Frame = frame.Frame
    UsageError, Unsuppressed = UsageError, effects.Unsuppressed
    reading, writing = access.Reading, access.Writing
    use, made = staticmethod(access.use), staticmethod(effects.made)
    callee = staticmethod(calls.callee)
    choose, truth = staticmethod(frame.choose), staticmethod(numbers.truth)
    both, either = staticmethod(operations.both), staticmethod(operations.either)
    negate, compare = staticmethod(operations.negate), staticmethod(operations.compare)
    binary, in_place = staticmethod(operations.binary), staticmethod(operations.in_place)

    def __init__(self, function: FunctionType) -> None:
        self._function = function
        guards.watch_contents(function.__defaults__)

    def outer(self, value: Any, reader: FunctionType, contents: bool) -> Any:
        """A global or closure variable. `reader` names it, as the compiler spells it."""
        place = self._place(reader)
        return access.use(guards.watch(place, value, contents) if place else value, not contents)

    def updating(self, value: Any, reader: FunctionType) -> Any:
        return access.updating(value, self._place(reader))

    def _place(self, reader: FunctionType) -> Any:
        (name,) = reader.__code__.co_freevars or reader.__code__.co_names
        return guards.variable(self._function, name)

    def assigning(self, name: str, value: Any) -> Any:
        effects.refuse_if_conditional(f"assigning to the global or nonlocal '{name}'")
        return value

    def raising(self) -> None:
        if effects.is_conditional():
            raise UsageError(
                f"jit cannot capture a raise {effects.UNDER_CONDITION}",
                "return a flag, and raise outside jit",
            )

    def require_known(self, condition: Any, where: str) -> bool:
        if isinstance(known := numbers.truth(condition), numbers.Number):
            raise UsageError(
                f"jit cannot capture a condition on a tensor in {where}",
                "move the condition to an if statement of a plain function, or out of jit",
            )
        return known

    def subject(self, value: Any) -> Any:
        if numbers.is_number(value) and numbers.is_traced(value):
            raise UsageError("jit cannot capture a match on a traced number", "use if and elif")
        return value
