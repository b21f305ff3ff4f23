import json
import sys

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent, pld
from scipy import stats

from mslite import Error
from mslite.privacy.budget import Budget, noise_for
from mslite.privacy.noise import gaussian_noise, poisson_sample


def test_noise_is_gaussian_and_independent():
    noise = gaussian_noise((3, 33_333), 2.5)
    assert (noise.shape, noise.dtype) == ((3, 33_333), np.float32)
    flat = noise.ravel()
    assert stats.kstest(flat, stats.norm(scale=2.5).cdf).pvalue > 1e-9
    assert abs(np.corrcoef(flat[:49_999], flat[50_000:])[0, 1]) < 0.03  # Box-Muller's pairs.


def test_no_seed_repeats_the_draws():
    draws = []
    for _ in range(2):
        np.random.seed(0)
        draws.append((gaussian_noise(8, 1).tolist(), poisson_sample(200, 0.5).tolist()))
    assert all(first != second for first, second in zip(*draws, strict=True))


def test_sampling_has_its_rate():
    assert 9_300 < len(poisson_sample(100_000, 0.1)) < 10_700
    assert poisson_sample(5, 1).tolist() == [0, 1, 2, 3, 4]


def test_the_count_is_a_close_upper_bound_of_another_accountants():
    budget = Budget(10)
    budget.spend(noise=2, rate=0.1, steps=50)
    tight = pld.PLDAccountant(value_discretization_interval=1e-3)
    tight.compose(PoissonSampledDpEvent(0.1, GaussianDpEvent(2)), 50)
    assert tight.get_epsilon(1e-5) < budget.spent < 1.2 * tight.get_epsilon(1e-5)


def test_the_budget_stops_after_the_planned_steps_though_stored_between_them():
    budget = Budget(2)
    noise = noise_for(budget, rate=0.5, steps=10)
    for _ in range(10):
        budget.spend(noise, 0.5)
        budget = Budget.from_state(json.loads(json.dumps(budget.state())))
    assert 1.95 < budget.spent <= 2
    assert not budget.allows(noise, 0.5)
    with pytest.raises(Error, match="does not cover"):
        budget.spend(noise, 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Budget(0), "epsilon must be"),
        (lambda: Budget(float("nan")), "epsilon must be"),
        (lambda: Budget(1, 1), "delta must"),
        (lambda: Budget(1).allows(0, 1), "noise multiplier"),
        (lambda: Budget(1).allows(1, 1.5), "sampling rate"),
        (lambda: Budget.from_state({"epsilon": 1}), "damaged"),
        (lambda: noise_for(Budget(1e-4), 1, 10**6), "no noise makes"),
    ],
)
def test_bad_settings(call, message):
    with pytest.raises(Error, match=message):
        call()


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dp_accounting", None)
    with pytest.raises(Error, match=r"\.\[federated\]"):
        Budget(1)
