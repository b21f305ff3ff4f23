"""Learning rates that change. A schedule is any function of the number of updates so far."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.capture import captured
from mslite.train.core.location import UsageError
from mslite.train.core.options import require_number, whole
from mslite.train.core.tensor import Tensor, TensorLike, term, wrap

Schedule: TypeAlias = Callable[[Tensor], TensorLike]


@dataclass(frozen=True)
class _Decay:
    learning_rate: float
    steps: int
    _: KW_ONLY
    factor: float = 0.1

    def __post_init__(self) -> None:
        require_number("learning_rate", self.learning_rate)
        whole(self.steps, "steps")
        require_number("factor", self.factor, positive=True)


@dataclass(frozen=True)
class StepDecay(_Decay):
    """`learning_rate`, multiplied by `factor` after every `steps` updates."""

    def __call__(self, step: TensorLike) -> Tensor:
        # The half keeps a rounded quotient on the right side of a whole number.
        drops = ((_float(step) + 0.5) / self.steps).floor()
        return wrap(_power(self.factor, drops) * self.learning_rate)


@dataclass(frozen=True)
class ExponentialDecay(_Decay):
    """`learning_rate`, falling smoothly by `factor` in every `steps` updates."""

    def __call__(self, step: TensorLike) -> Tensor:
        return wrap(_power(self.factor, _float(step) / self.steps) * self.learning_rate)


@dataclass(frozen=True)
class CosineDecay:
    """Half a cosine from `learning_rate` to `final` in `steps` updates, and `final` after."""

    learning_rate: float
    steps: int
    _: KW_ONLY
    final: float = 0.0

    def __post_init__(self) -> None:
        require_number("learning_rate", self.learning_rate)
        whole(self.steps, "steps")
        require_number("final", self.final)

    def __call__(self, step: TensorLike) -> Tensor:
        # (1 + cos x) / 2 as a squared sine, which does not cancel near the end.
        left = (self.steps - _float(step)).at_least(0)
        sine = (left * (math.pi / 2 / self.steps)).apply(ops.Sin())
        return wrap(sine * sine * (self.learning_rate - self.final) + self.final)


@dataclass(frozen=True)
class WarmUp:
    """A line from `start` for `steps` updates. Then `learning_rate`, which counts from there."""

    learning_rate: float | Schedule
    steps: int
    _: KW_ONLY
    start: float = 0.0

    def __post_init__(self) -> None:
        if not callable(self.learning_rate):
            require_number("learning_rate", self.learning_rate)
        whole(self.steps, "steps", least=0)
        require_number("start", self.start)

    def __call__(self, step: TensorLike) -> Tensor:
        at = _float(step)
        rate = rate_at(self.learning_rate, (at - self.steps).at_least(0))
        rising = (rate - self.start) * at / max(self.steps, 1) + self.start
        return wrap(rising.where(at < self.steps, rate))


def rate_at(rate: float | Tensor | Schedule, step: Term) -> Term:
    found: Any = captured(rate)(wrap(step)) if callable(rate) else rate
    if (
        not isinstance(found, int | float | np.number | np.ndarray | Tensor)
        or np.prod(getattr(found, "shape", ())) != 1
    ):
        raise UsageError(f"a learning rate is one number, not {found!r}")
    return _float(found).reshape()


def _float(x: TensorLike) -> Term:
    return term(Tensor(x, np.float32))


def _power(base: float, exponent: Term) -> Term:
    # Rounding a base such as 0.99999 to float32 would spoil its high powers.
    return (exponent * math.log(base)).apply(ops.Exp())
