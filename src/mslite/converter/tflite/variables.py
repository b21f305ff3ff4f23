"""Variable tensors and resource variables, as the streaming state of one graph."""

from collections.abc import Collection, Hashable

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Port, Value
from mslite.ir.types import TensorType


class Variables:
    """A variable gets a state when it is read before it is written.

    `initial` holds what the model's initializer assigns. Other variables start as zeros.
    """

    def __init__(self, build: Builder, taken_names: Collection[str]) -> None:
        self.initial: dict[Hashable, Value] = {}
        self.is_initializing = False
        self.written: set[Hashable] = set()
        self.states: dict[Hashable, Port] = {}
        self._build, self._taken = build, set(taken_names)
        self._current: dict[Hashable, Value] = {}

    def read(self, key: Hashable, name: str, declared: TensorType) -> Value:
        if key not in self._current:
            initial = self.initial.get(key)
            value = self._add_state(key, name, initial.type if initial else declared)
            if initial and (initial.data is None or initial.data.any()):
                value = self._build(ops.Where(), self._has_run(), value, initial)
            self._current[key] = value
        return self._current[key]

    def write(self, key: Hashable, value: Value) -> None:
        if self.is_initializing:
            self.initial[key] = value
        else:
            self.written.add(key)
            self._current[key] = value

    def updates(self) -> list[Port]:
        """The outputs that feed the states."""
        for key, port in self.states.items():
            old, new = port.value.type, self._current[key].type
            same_kind = (old.dtype, old.rank) == (new.dtype, new.rank)
            if not (same_kind and all(map(dims.may_equal, old.shape, new.shape))):
                raise Error(f"the variable '{port.name}' changes from {old} to {new}")
        return [Port(port.state, self._current[key]) for key, port in self.states.items()]

    def _has_run(self) -> Value:
        """A state starts as zeros, so this flag picks the initial values on the first call."""
        if None not in self.states:
            self._add_state(None, "initialized", TensorType(DType.BOOL, ()))
            self._current[None] = self._build.constant(True)
        return self.states[None].value

    def _add_state(self, key: Hashable, name: str, of: TensorType) -> Value:
        while not name or {name, f"{name}:next"} & self._taken:
            name += f":{len(self.states)}"
        self._taken |= {name, f"{name}:next"}
        value = self._build.input(name, of.detached(), state=f"{name}:next")
        self.states[key] = Port(name, value, state=f"{name}:next")
        return value
