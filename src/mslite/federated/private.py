"""Rounds that hide whether any one client took part: who is drawn, the noise, and the budget."""

from collections.abc import Sequence
from typing import Any

from mslite.errors import Error
from mslite.federated.aggregation import PrivateMean
from mslite.federated.settings import Settings
from mslite.privacy.budget import DEFAULT_DELTA, Budget, noise_for
from mslite.privacy.noise import poisson_sample

DEFAULT_CLIP = 1.0


class Privacy:
    """`stored` is the budget of the rounds before, and `rounds` are those still to come."""

    def __init__(self, settings: Settings, stored: dict[str, Any] | None, rounds: int) -> None:
        limits = {"epsilon": settings.privacy, "delta": settings.delta or DEFAULT_DELTA}
        self.budget = Budget.from_state((stored or {"steps": []}) | limits)
        self.clip, self._rate = settings.clip or DEFAULT_CLIP, settings.fraction
        self.noise = settings.noise or noise_for(self.budget, self._rate, max(rounds, 0))
        if not self.budget.spent and self.is_spent:
            raise Error(
                f"a budget of epsilon {settings.privacy:g} does not cover one round",
                "raise --noise, or leave it out",
            )

    @property
    def is_spent(self) -> bool:
        return not self.budget.allows(self.noise, self._rate)

    def start_round(self, population: Sequence[int], size: int) -> tuple[list[int], PrivateMean]:
        """Pays for a round. Gives the clients drawn for it, and what must take their changes."""
        self.budget.spend(self.noise, self._rate)
        drawn = [population[i] for i in poisson_sample(len(population), self._rate)]
        return drawn, PrivateMean(size, self.clip, self.noise, self._rate * len(population))
