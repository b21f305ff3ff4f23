"""A privacy budget for the Poisson-sampled Gaussian mechanism, counted by dp-accounting."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mslite.errors import Error

DEFAULT_DELTA = 1e-5
# Whole Rényi orders have a closed form. The series for the others is slow, and can diverge.
_ORDERS = (*range(2, 33), 40, 48, 64, 96, 128, 256, 512, 1024)
_NOISE_RANGE = 0.1, 1e4


class Budget:
    """Counts steps against (`epsilon`, `delta`).

    A step draws each record with the chance `rate`, clips what each contributes, and adds noise of
    `noise` times the clipping bound to the sum. Steps may differ in both.
    """

    def __init__(self, epsilon: float, delta: float = DEFAULT_DELTA) -> None:
        if not 0 < epsilon < math.inf:
            raise Error(f"the privacy budget epsilon must be a positive number, not {epsilon}")
        if not 0 < delta < 1:
            raise Error(f"the privacy budget's delta must lie between 0 and 1, not {delta}")
        _accounting()
        self.epsilon, self.delta = epsilon, delta
        self._steps: Counter[tuple[float, float]] = Counter()

    @property
    def spent(self) -> float:
        """The epsilon of all the steps so far."""
        return self._epsilon_of(self._steps)

    def allows(self, noise: float, rate: float, steps: int = 1) -> bool:
        """Whether so many more steps stay within the budget."""
        return self._epsilon_of(self._steps + _counted(noise, rate, steps)) <= self.epsilon

    def spend(self, noise: float, rate: float, steps: int = 1) -> None:
        if not self.allows(noise, rate, steps):
            raise Error(f"the privacy budget of epsilon {self.epsilon:g} does not cover this step")
        self._steps += _counted(noise, rate, steps)

    def state(self) -> dict[str, Any]:
        """What `from_state` needs, as JSON can hold it."""
        steps = [[noise, rate, count] for (noise, rate), count in self._steps.items()]
        return {"epsilon": self.epsilon, "delta": self.delta, "steps": steps}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        try:
            budget = cls(state["epsilon"], state["delta"])
            for noise, rate, count in state["steps"]:
                budget._steps += _counted(noise, rate, count)
        except (KeyError, TypeError, ValueError):
            raise Error("the stored privacy budget is damaged") from None
        return budget

    def _epsilon_of(self, steps: Counter[tuple[float, float]]) -> float:
        if not steps:
            return 0.0
        divergences = sum(count * _divergences(*step) for step, count in steps.items())
        epsilon, _ = _accounting().rdp.compute_epsilon(_ORDERS, divergences, self.delta)
        return float(epsilon)


def noise_for(budget: Budget, rate: float, steps: int) -> float:
    """The least noise multiplier, within 1%, at which `budget` allows so many more steps."""
    low, high = _NOISE_RANGE
    if not budget.allows(high, rate, steps):
        raise Error(
            f"no noise makes {steps} steps fit in a privacy budget of epsilon {budget.epsilon:g}",
            "raise the budget, or take fewer steps",
        )
    while high > 1.01 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if budget.allows(middle, rate, steps) else (middle, high)
    return high


def _counted(noise: float, rate: float, steps: int) -> Counter[tuple[float, float]]:
    if not 0 < noise < math.inf:
        raise Error(f"the noise multiplier must be a positive number, not {noise}")
    if not 0 < rate <= 1:
        raise Error(f"the sampling rate must be above 0 and at most 1, not {rate}")
    if not steps >= 0:
        raise Error(f"the number of private steps cannot be {steps}")
    return Counter({(float(noise), float(rate)): int(steps)})


@lru_cache(maxsize=256)
def _divergences(noise: float, rate: float) -> NDArray[np.float64]:
    """One step's Rényi divergence at each order. Those of several steps add up."""
    accounting = _accounting()
    accountant = accounting.rdp.RdpAccountant(_ORDERS)
    accountant.compose(accounting.PoissonSampledDpEvent(rate, accounting.GaussianDpEvent(noise)))
    return np.array(accountant.rdp)


def _accounting() -> Any:
    try:
        import dp_accounting
    except ImportError:
        raise Error(
            "a privacy budget needs dp-accounting",
            'install the `federated` extra: pip install ".[federated]"',
        ) from None
    return dp_accounting
