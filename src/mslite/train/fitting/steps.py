"""One batch through the network: forward only, or with gradients and an update."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from mslite.ir.terms import total
from mslite.ir.types import Array
from mslite.train.capture import captured
from mslite.train.core import randomness
from mslite.train.core.context import Computed
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Parameter, Tensor, term, wrap
from mslite.train.core.trees import flatten, unflatten
from mslite.train.fitting.batches import Batch
from mslite.train.fitting.diagnosis import Tracker, ruined_by_update
from mslite.train.fitting.metrics import Metric, tally
from mslite.train.nn.cell import Cell
from mslite.train.nn.layers.losses import CrossEntropyLoss, NLLLoss
from mslite.train.nn.optimizer import Optimizer, sum_of
from mslite.train.parallel.exchange import copy_from, follow_first, weighted_means
from mslite.train.parallel.world import world
from mslite.train.transforms.grad import value_and_grad
from mslite.train.transforms.jit import jit

Loss: TypeAlias = Callable[..., Any]

# Each rank draws from a stretch of the random sequence that no other will reach.
_DRAWS_PER_RANK = 1 << 44


class Objective:
    """The loss and the metrics of a batch, whose last array is the labels."""

    def __init__(
        self,
        network: Cell,
        loss: Loss | None,
        metrics: dict[str, Metric],
        is_jitted: bool,
        device: str,
    ) -> None:
        self.network, self.loss, self.metrics = network, loss, metrics
        self.is_sum = getattr(loss, "reduction", None) == "sum"
        self._is_jitted, self._device = is_jitted, device
        self._compiled = self.compiled(self.forward)

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if self._is_jitted:
            return jit(function, self._device)
        return lambda *batch: function(*map(Tensor, batch))

    def forward(self, *batch: Tensor) -> tuple[Tensor, Any]:
        if self.loss is None:
            outputs = self.network(*batch)
            loss, outputs = (
                (outputs[0], outputs[1:]) if isinstance(outputs, tuple) else (outputs, ())
            )
            outputs = outputs[0] if len(outputs) == 1 else outputs
        elif len(batch) < 2:
            raise UsageError("a batch has no labels", "give the inputs, and then the labels")
        else:
            outputs = self.network(*batch[:-1])
            loss = captured(self.loss)(outputs, batch[-1])
        if not isinstance(loss, Tensor) or loss.dtype.kind != "f":
            raise UsageError(f"the loss must be a float tensor, not {loss!r}")
        x = term(loss)
        return wrap(x.reshape(x.size).mean(0).reshape()), outputs if self.metrics else None

    def evaluate(self, batch: Batch | None) -> Array:
        if not batch or not self.count(batch):
            return self.tally(None)
        return self.tally(batch, *self._compiled(*batch))

    def tally(self, batch: Batch | None, loss: Any = None, outputs: Any = None) -> Array:
        if not batch:
            return np.zeros((1 + len(self.metrics), 2))
        count = self.count(batch)
        whole = float(loss) * (1 if self.is_sum else count)
        return tally(self.metrics.values(), (whole, count), _as_arrays(outputs), batch[-1])

    def count(self, batch: Batch | None) -> float:
        """How much of the data a batch's loss stands for."""
        if not batch:
            return 0
        labels, loss = batch[-1], self.loss
        if not isinstance(loss, CrossEntropyLoss | NLLLoss) or labels.dtype.kind == "f":
            return len(batch[0])
        kept = labels[labels != loss.ignore_index]
        if loss.weight is None:
            return len(kept)
        return float(np.asarray(loss.weight).take(kept, mode="clip").sum())

    def cells(self) -> list[Cell]:
        return [x for x in (self.network, self.loss) if isinstance(x, Cell)]


class Stepper:
    """A step happens entirely or not at all."""

    def __init__(self, objective: Objective, optimizer: Optimizer) -> None:
        self.objective, self.optimizer = objective, optimizer
        self._differentiate = value_and_grad(objective.forward, None, optimizer.parameters, True)
        self._whole = objective.compiled(self._update)
        self._gradients = objective.compiled(self._differentiate)
        self._check = jit(self._sum_of_weights)
        self._state: list[Parameter] = []
        self._reachable: list[Parameter] = []

    def prepare(self) -> None:
        """Find what a step can change. The weights and the random state become rank 0's."""
        held = (x for cell in self.objective.cells() for x in cell.parameters_dict().values())
        self._reachable = [randomness.state, *held]
        self._state = [*self._reachable, *self.optimizer._local_state()]
        follow_first(
            list({id(x): x for x in (*self._reachable, *self.optimizer.parameters)}.values())
        )

    def step(self, batch: Batch | None, where: str) -> Array:
        """The tally of all ranks. A rank whose data has run out takes part without a batch."""
        with self._undone_on_error() as undo:
            sums, check = self._step_together(batch) if world().size > 1 else self._step(batch)
            if not math.isfinite(sums[0, 0] + float(check)):
                self._explain(batch, where, undo, sums[0, 0])
        return sums

    def _step(self, batch: Any) -> tuple[Array, Tensor]:
        loss, outputs, check = self._whole(*batch)
        return self.objective.tally(batch, loss, outputs), check

    def _update(self, *batch: Tensor) -> tuple[Tensor, Any, Tensor]:
        (loss, outputs), gradients = self._differentiate(*batch)
        self.optimizer(gradients)
        return loss, outputs, self._sum_of_weights()

    def _step_together(self, batch: Batch | None) -> tuple[Array, Tensor]:
        ranks, before = world(), [x._value for x in self._reachable]
        batch = batch if self.objective.count(batch) else None  # Its mean would be 0 / 0.
        if batch:
            _draw_as_own_rank()
            results, found = self._gradients(*batch)
            gradients = [x._known() for x in found]
        else:
            results, gradients = (), [np.zeros(x.shape, x.dtype) for x in self.optimizer.parameters]
        is_sum, count = self.objective.is_sum, self.objective.count(batch)
        gradients = weighted_means(gradients, 1 if is_sum else count, is_sum)
        pairs = zip(self._reachable, before, strict=True)
        changed = ranks.sum(np.array([x._value is not old for x, old in pairs], np.int64))
        copy_from(0, [x for x, n in zip(self._reachable, changed, strict=True) if n])
        self.optimizer([wrap(Computed.of(x)) for x in gradients])
        return ranks.sum(self.objective.tally(batch, *results)), self._check()

    def _updated(self) -> list[tuple[Parameter, Parameter]]:
        """Each weight, beside each place that its gradient reaches on every rank."""
        places = ((m.weight, x) for m in self.optimizer._members for x in (m.weight, m.accumulated))
        return [(weight, x) for weight, x in places if x is not None]

    def _sum_of_weights(self) -> Tensor:
        """Not finite if a gradient or the update was not, so the step to blame is this one."""
        return wrap(total(sum_of(term(x)) for _, x in self._updated()))

    def _explain(
        self, batch: Batch | None, where: str, undo: Callable[[], None], loss: float
    ) -> None:
        ruined = [weight for weight, x in self._updated() if not np.isfinite(x._known()).all()]
        if math.isfinite(loss) and not ruined:
            return  # Only the sum overflowed.
        undo()
        named = self.objective.network.parameters_dict()
        if batch:
            _draw_as_own_rank()
            tensors: Sequence[Tensor] = list(map(Tensor, batch))
            Tracker(where, named, tensors).raise_for(self._differentiate)
        world().meet()  # Another rank may have found it.
        raise ruined_by_update(where, named, ruined if math.isfinite(loss) else [])

    @contextmanager
    def _undone_on_error(self) -> Iterator[Callable[[], None]]:
        before = [x._value for x in self._state]  # Values never change, so nothing is copied.

        def undo() -> None:
            for x, value in zip(self._state, before, strict=True):
                x._value = value

        try:
            yield undo
        except BaseException:
            undo()
            raise


def _as_arrays(outputs: Any) -> Any:
    leaves, structure = flatten(outputs)
    return unflatten(structure, (x.numpy() for x in leaves))


def _draw_as_own_rank() -> None:
    if rank := world().rank:
        randomness.state.assign(randomness.state.numpy() + np.array([0, rank * _DRAWS_PER_RANK]))
