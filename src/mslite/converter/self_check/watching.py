"""One run of a graph that keeps some layers' results, and can disturb every rounded float."""

import itertools
from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir.operator import OPERATORS
from mslite.ir.operators import Attention
from mslite.ir.operators.linear import Linear
from mslite.ir.operators.quantized import IntegerProduct, Requantize
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model, Port, _native
from mslite.lite._session import Session, view_of

# Fixed, as nothing in a file may depend on the machine.
_THREADS, _MEMORY_LIMIT = 2, 1 << 30
# A loop may never end on made-up inputs. Work is counted in elements.
_MOST_LOOP_WORK, _STEP_WORK = 1 << 28, 1 << 13
_WATCHED_LAYERS = 4
_HEAVY = {
    op.__name__
    for op in OPERATORS.values()
    if issubclass(op, Linear | Attention | IntegerProduct | Requantize)
}
# In units of the last place, by a float's bytes: several times what instruction sets differ by.
_NOISE = {2: 1, 4: 32, 8: 32}


class Run:
    """`results` are by place: an output's position, or -1 minus the index of a layer's value.

    Layers are kept because an output can hide a fault: on noise, a detector finds nothing and a
    softmax saturates. Runs 1 and 2, 3 and 4, and so on have opposite noise, and run 0 has none.
    """

    def __init__(self, model: Model, graph: str, inputs: Mapping[str, Array], number: int) -> None:
        self.results: dict[int, Array] = {}
        self.rounded: set[int] = set()
        self._number, self._random = number, np.random.default_rng((number + 1) // 2)
        self._has_rounded, self._loop_work = False, 0
        self._stop: BaseException | None = None
        inputs = {name: self._disturb(x.copy()) for name, x in inputs.items()}
        options: dict[str, Any] = {"graph": graph, "memory_limit": _MEMORY_LIMIT, "profile": True}
        with Interpreter(model, _THREADS, **options) as interpreter:
            heavy = [i for i, layer in enumerate(interpreter.layers) if layer.op in _HEAVY]
            self._watched = heavy[:: -max(-(-len(heavy) // _WATCHED_LAYERS), 1)]
            outputs = self._run(interpreter, inputs)
            self.flops = sum(layer.flops for layer in interpreter.layers)
        for place, y in enumerate(outputs):
            self._keep(place, y)

    def _run(self, interpreter: Interpreter, inputs: dict[str, Array]) -> list[Array]:
        watcher = self._watch()
        next(watcher)
        callback = _native.Watcher(watcher.send)
        assert isinstance(interpreter._session, Session)
        _native.library().msl_watch(interpreter._session.handle, callback, None)
        interpreter.reset({port.name: inputs.pop(port.name) for port in interpreter._states})
        try:
            outputs = interpreter.run(inputs)
        finally:
            if self._stop:
                raise self._stop
        return list(itertools.chain(outputs.values(), interpreter.state.values()))

    def _watch(self) -> Generator[bool, Any, None]:
        # A generator, for the reason that lite/_stopper.py gives.
        while True:
            try:
                self._see((yield self._stop is not None).contents)
            except GeneratorExit:
                raise
            except BaseException as error:
                self._stop = error

    def _see(self, sight: _native.Sight) -> None:
        y = np.empty(0)
        if sight.result.dtype:
            y = view_of(sight.result, Port("", DType(sight.result.dtype).numpy, ()))
        self._disturb(y)
        if sight.step in self._watched:
            self._keep(-1 - sight.value, y.copy())
        self._loop_work += (sight.step < 0) * (_STEP_WORK + y.size)
        if self._loop_work > _MOST_LOOP_WORK:
            raise Error("a loop runs too long")

    def _keep(self, place: int, y: Array) -> None:
        self.results[place] = y
        if self._has_rounded:
            self.rounded.add(place)

    def _disturb(self, y: Array) -> Array:
        if y.dtype.kind != "f" or not self._number:
            return y
        bits, limits = y.reshape(-1).view(f"i{y.itemsize}"), np.finfo(y.dtype)
        # A float that ends in zeros was not rounded: it is a mask, an index or a count.
        moves = bits & ((1 << limits.nmant // 2) - 1) != 0
        sizes = np.abs(y.reshape(-1))
        moves &= (sizes > limits.tiny) & (sizes < limits.max / 2)
        coins = np.unpackbits(np.frombuffer(self._random.bytes(y.size // 8 + 1), np.uint8))
        step = _NOISE[y.itemsize] * (-1) ** self._number
        bits += (coins[: y.size].view(np.int8) * (2 * step) - step) * moves
        self._has_rounded |= bool(moves.any())
        return y
