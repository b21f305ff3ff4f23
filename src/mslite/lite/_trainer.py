"""Trains a model in the native library."""

import ctypes
import itertools
import math
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mslite._dtypes import MAX_RANK, DType
from mslite._files import PathLike
from mslite.errors import CheckError, Error, quoted
from mslite.lite import _native
from mslite.lite._facts import Port
from mslite.lite._inputs import as_input, wrong_names
from mslite.lite._interpreter import Interpreter, _default_threads, _positive
from mslite.lite._model import Model
from mslite.lite._session import view_of
from mslite.lite._stopper import Stopper

TRAINING_GRAPHS = FEATURES, LOSS, GRADIENT, UPDATE, WEIGHTS = tuple(
    f"train.{name}" for name in ("features", "loss", "gradient", "update", "weights")
)
_OPTIMIZERS = "adam", "sgd"
_FLOATS = Port("", np.dtype(np.float32), ())
Array = NDArray[Any]


class Score(NamedTuple):
    """The mean loss, and the share that is right, or None if the labels are no classes."""

    loss: float
    accuracy: float | None
    samples: int

    def __str__(self) -> str:
        accuracy = "" if self.accuracy is None else f"accuracy {self.accuracy:.1%}, "
        return f"{accuracy}loss {self.loss:.4g}"


class Trainer:
    """Trains a model that was converted with `trainable`. Its arguments are `Interpreter`'s.

    A label is a class as an integer, or else the floats that the model should give. Where `lr` is
    None, each tensor has a rate of its own. `step` and `fit` also take these keywords:
    `optimizer` ("adam" or "sgd"), SGD's `momentum`, `pace` (a factor on the rate), and `proximal`
    (FedProx's pull toward the weights at the first step since `reset`).
    """

    def __init__(
        self,
        model: Model | PathLike | bytes,
        threads: int | None = None,
        device: str = "cpu",
        *,
        memory_limit: int | None = None,
    ) -> None:
        self.threads = _positive("threads", threads, 2**31) or _default_threads()
        limit = _positive("memory_limit", memory_limit, 2**63)
        self.model = model if isinstance(model, Model) else Model(model)
        self.device = device
        self._library, self._message = _native.library(), _native.Message()
        self._handle, self._stopper, self._lock = ctypes.c_void_p(), Stopper(), threading.RLock()
        options = _native.Options(None, limit, self.threads, 0, self._stopper.callback)
        if self._library.msl_trainer_open(self.model._handle, options, self._handle, self._message):
            raise Error(str(self._message))
        self._release = weakref.finalize(self, _close, self._handle, self.model)
        self._release.atexit = False
        with Interpreter(self.model, 1, graph=FEATURES) as front:
            self.inputs = front.inputs
            """Of one sample."""
        self._weights = dict(self._views())
        self._predictor: Interpreter | None = None
        if device != "cpu":
            self._delegate = _delegate_to(device, self.model, self.threads, self._stopper)
            self._library.msl_trainer_delegate(self._handle, self._delegate)

    def step(
        self, inputs: Mapping[str, Any], labels: Any, lr: float | None = None, **how: Any
    ) -> float:
        """One step on a batch, giving its mean loss before the step.

        Each input is an array with a sample in each row, or a list of samples.
        """
        with self._passing(inputs, labels) as numbers:
            return self._step(numbers, _settings(lr, **how))

    def add(self, inputs: Mapping[str, Any], labels: Any) -> range:
        """Keep what the frozen layers make of a batch, for `fit`. Gives the samples' numbers."""
        with self._lock:
            first = self.sample_count
            try:
                for sample, label in self._rows(inputs, labels):
                    self._add(sample, label)
            except BaseException:
                self.forget(first)
                raise
            return range(first, self.sample_count)

    @property
    def sample_count(self) -> int:
        with self._lock:
            return int(self._library.msl_trainer_samples(self._open_handle()))

    def forget(self, kept: int = 0) -> None:
        """Drop all but the first `kept` of the added samples."""
        with self._lock:
            self._library.msl_trainer_forget(self._open_handle(), kept)

    def fit(
        self,
        epochs: int | None = None,
        lr: float | None = None,
        *,
        samples: range | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        on_epoch: Callable[[int, int, float], object] | None = None,
        **how: Any,
    ) -> float:
        """Shuffled epochs over the added `samples`, by default all, giving the last one's loss.

        The rate rises to `lr` and then falls to zero. `on_epoch` gets the epochs that are done, all
        epochs, and the loss.
        """
        settings, loss = _settings(lr, **how), ctypes.c_double()
        settings.epochs = _positive("epochs", epochs, 2**31)
        settings.batch_size = _positive("batch_size", batch_size, 2**31)
        settings.seed = seed
        if on_epoch:
            settings.on_epoch = _native.OnEpoch(_guarded(on_epoch, self._stopper, skipped=1))
        self._predictor = None
        self._call("fit", *self._span(samples), settings, loss)
        return loss.value

    def evaluate(self, samples: range | None = None) -> Score:
        """The score of the current weights on the added `samples`, by default all."""
        score, span = _native.Score(), self._span(samples)
        self._call("evaluate", *span, score)
        return _score(score, span[1])

    def accept(self, held_out: range, replay: bytes | None = None) -> tuple[Score, Score]:
        """The scores of the model's own weights and of the current ones, on these added samples.

        Raises `CheckError` if the second is worse, or if a high-risk sample changes its decision in
        `replay`, a set's bytes, or else in the set that the model holds.
        """
        before, after, span = _native.Score(), _native.Score(), self._span(held_out)
        content = None if replay is None else np.frombuffer(replay, np.uint8).copy()
        given = (None, 0) if content is None else (content.ctypes.data, len(content))
        try:
            self._call("accept", *span, *given, before, after)
        except CheckError as error:
            if not held_out:
                raise
            raise CheckError(
                f"{error}. Before: {_score(before, 0)}. After: {_score(after, 0)}."
            ) from None
        return _score(before, span[1]), _score(after, span[1])

    def get_weights(self) -> dict[str, NDArray[np.float32]]:
        """Copies of the weights that learn, by name, in the model's order."""
        with self._lock:
            self._open_handle()
            return {name: view.copy() for name, view in self._weights.items()}

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replace some or all of them. If one does not fit, none changes."""
        if not isinstance(weights, Mapping):
            raise Error("weights must be a dict of arrays, as get_weights() gives")
        if unknown := [name for name in weights if name not in self._weights]:
            raise Error(f"the model has no trainable weight {quoted(unknown)}")
        arrays = {name: as_input(name, x, _FLOATS.dtype) for name, x in weights.items()}
        for name, x in arrays.items():
            if x.shape != (shape := self._weights[name].shape):
                raise Error(f"the weight '{name}' has the shape {shape}, not {x.shape}")
            if not np.isfinite(x).all():
                raise Error(f"the weight '{name}' holds NaN or infinity")
        self._predictor = None
        for index, name in enumerate(self._weights):
            if name in arrays:
                self._call("set_weight", index, arrays[name].ctypes.data, arrays[name].size)

    def reset(self) -> None:
        """Start the optimizer again. The weights and the samples stay."""
        with self._lock:
            self._library.msl_trainer_reset(self._open_handle())

    def predict(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """`Interpreter.run`, with the current weights."""
        with self._lock:
            if self._predictor is None:
                self._predictor = Interpreter(self.to_model(), self.threads, self.device)
            return self._predictor.run(inputs)

    def to_model(self) -> Model:
        """An ordinary model with the current weights, which can be trained further."""
        handle, address, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
        self._call("model", handle, address, size)
        try:
            content = ctypes.string_at(address, size.value)
        finally:
            self._library.msl_model_close(handle)
        return Model(content)

    def save(self, path: PathLike) -> None:
        """Write that model. Whenever this is interrupted, `path` holds a whole one."""
        if not isinstance(path, str | os.PathLike) or b"\0" in os.fsencode(path):
            raise Error(f"{path!r} is no path")
        self._call("save", os.fsencode(path))

    def cancel(self) -> None:
        """From another thread: make the call in progress raise `mslite.Error`."""
        self._stopper.reason = Error("training was cancelled")

    def close(self) -> None:
        """Release the memory and the threads now, and not when the object is collected."""
        with self._lock:
            self._predictor = None
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_handle(self) -> ctypes.c_void_p:
        if not self._handle:
            raise Error("the trainer is closed")
        return self._handle

    def _call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library, f"msl_trainer_{name}")
        with self._lock:
            self._stopper.reason = None
            status = function(self._open_handle(), *arguments, self._message)
            if status or self._stopper.reason:
                kind = CheckError if status == _native.CHECK_FAILED else Error
                raise self._stopper.reason or kind(str(self._message))

    def _views(self) -> Iterator[tuple[str, Array]]:
        tensor = _native.Tensor()
        for index in itertools.count():
            if (name := self._library.msl_trainer_weight(self._handle, index, tensor)) is None:
                return
            yield _native.text(name), view_of(tensor, _FLOATS)

    def _span(self, samples: range | None) -> tuple[int, int]:
        samples = range(self.sample_count) if samples is None else samples
        if not isinstance(samples, range) or samples.step != 1 or samples.start < 0:
            raise Error(f"samples must be a range of numbers that add() gave, not {samples!r}")
        return samples.start, len(samples)

    def _step(self, numbers: Sequence[int] | Array, settings: _native.Training) -> float:
        chosen, loss = np.array(numbers, np.uintp), ctypes.c_double()
        self._predictor = None
        self._call("step", chosen.ctypes.data, len(chosen), settings, loss)
        return loss.value

    def _add(self, sample: Sequence[Array], label: Array) -> None:
        tensors = (_native.Tensor * len(sample))(*map(_tensor, sample))
        self._call("add", tensors, len(sample), _tensor(label))

    @contextmanager
    def _passing(self, inputs: Mapping[str, Any], labels: Any) -> Iterator[range]:
        with self._lock:
            numbers = self.add(inputs, labels)
            try:
                yield numbers
            finally:
                self.forget(numbers.start)

    def _rows(self, inputs: Mapping[str, Any], labels: Any) -> Iterator[tuple[list[Array], Array]]:
        names = [port.name for port in self.inputs]
        if not isinstance(inputs, Mapping):
            raise Error(f"inputs must be a dict of arrays, with the keys {quoted(names)}")
        if inputs.keys() != set(names):
            raise wrong_names(inputs, names)
        try:
            counts = {len(x) for x in (labels, *inputs.values())}
        except TypeError:
            counts = set()
        if len(counts) != 1:
            raise Error("the labels and each input must have one row for each sample")
        for *row, label in zip(*(inputs[name] for name in names), labels, strict=True):
            yield list(map(_one_sample, row, self.inputs)), _as_label(label)


def _one_sample(given: ArrayLike, port: Port) -> Array:
    """With the batch axis that the model wants. A fixed batch is filled with the sample."""
    x = as_input(port.name, given, port.dtype)
    if x.ndim == len(port.shape) - 1:
        x = x[None]
    if x.ndim == len(port.shape) > 1 and len(x) == 1 != (rows := port.shape[0]):
        x = x.repeat(rows, 0) if isinstance(rows, int) else x
    return x


def _as_label(given: ArrayLike) -> Array:
    label = np.asarray(given)
    if label.dtype.kind not in "biuf" or label.ndim > MAX_RANK:
        raise Error(f"a label is a class's number or an array of floats, not {given!r}")
    return np.array(label, np.float32 if label.dtype.kind == "f" else np.int64, order="C")


def _tensor(x: Array) -> _native.Tensor:
    return _native.Tensor(x.ctypes.data, DType.of(x.dtype), x.ndim, x.shape)


def _score(score: _native.Score, samples: int) -> Score:
    return Score(score.loss, score.accuracy if score.accuracy >= 0 else None, samples)


def _settings(
    lr: float | None,
    optimizer: str = "adam",
    momentum: float = 0,
    pace: float = 1,
    proximal: float = 0,
) -> _native.Training:
    if optimizer not in _OPTIMIZERS:
        raise Error(f"the optimizer is one of {quoted(_OPTIMIZERS)}, not {optimizer!r}")
    for name, x in ("the learning rate", 1 if lr is None else lr), ("pace", pace):
        if not (isinstance(x, Real) and 0 < x < math.inf):
            raise Error(f"{name} must be a positive number, not {x!r}")
    if not all(isinstance(x, Real | Integral) for x in (momentum, proximal)):
        raise Error("momentum and proximal must be numbers")
    return _native.Training(lr or 0, pace, momentum, proximal, _OPTIMIZERS.index(optimizer))


def _guarded(function: Callable[..., object], stopper: Stopper, skipped: int = 0) -> Any:
    """A callback that leaves its exception for the call in progress to raise."""

    def callback(*arguments: Any) -> int:
        try:
            function(*arguments[skipped:])
        except BaseException as error:
            stopper.reason = error
            return 1
        return 0

    return callback


def _delegate_to(device: str, model: Model, threads: int, stopper: Stopper) -> Any:
    graphs = FEATURES, LOSS, GRADIENT
    interpreters = {x.encode(): Interpreter(model, threads, device, graph=x) for x in graphs}
    results: dict[bytes, list[Array]] = {}

    def run(graph: bytes, inputs: Any, count: int, outputs: Any) -> None:
        interpreter = interpreters[graph]
        given = {port.name: view_of(inputs[i], port) for i, port in enumerate(interpreter.inputs)}
        results[graph] = [np.array(y, order="C") for y in interpreter.run(given).values()]
        for index, y in enumerate(results[graph]):
            outputs[index] = _tensor(y)

    return _native.Delegate(_guarded(run, stopper))


def _close(handle: ctypes.c_void_p, model: Model) -> None:
    """Holding `model` until now keeps it open for as long as its trainer is."""
    _native.library().msl_trainer_close(handle)
    handle.value = None
