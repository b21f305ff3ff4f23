"""Compression and the aggregates, against their definitions."""

import numpy as np
import pytest
from scipy.stats import trim_mean
from support.models import normal

from mslite.federated.aggregation import TrimmedMean
from mslite.federated.compression import decode, encode, encoded_bytes


@pytest.mark.parametrize("bits", [8, 4, 2])
@pytest.mark.parametrize("count", [1, 255, 257, 1023])
def test_compression_is_within_a_step_and_unbiased(bits, count):
    x, random = normal(count), np.random.default_rng(0)
    x[256:512] = 0
    sent = [encode(x, bits, random) for _ in range(100)]
    assert {len(data) for data in sent} == {encoded_bytes(count, bits)}
    errors = np.array([decode(data, count, bits) for data in sent]) - x
    step = np.abs(x).max() / (2 ** (bits - 1) - 1)
    assert np.abs(errors).max() <= 1.001 * step
    assert np.abs(errors.mean(0)).max() < step / 4


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_compression_does_not_hide_what_is_not_finite(bad):
    data = encode(np.float32([1, bad, 2]), 4, np.random.default_rng(0))
    assert not np.isfinite(decode(data, 3, 4)).all()


@pytest.mark.parametrize("count", [5, 10, 21])
def test_the_robust_aggregates_are_scipys_and_numpys(count):
    changes, trimmed, median = normal(count, 9), TrimmedMean(False), TrimmedMean(True)
    for samples, change in enumerate(changes, 1):
        trimmed.add(change, samples)
        median.add(change, samples)
    np.testing.assert_allclose(trimmed.result(), trim_mean(changes, 0.2), atol=1e-6)
    np.testing.assert_allclose(median.result(), np.median(changes, 0), atol=1e-6)
