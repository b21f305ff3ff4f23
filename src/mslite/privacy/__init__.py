"""What differentially private training and rounds share: secure randomness, and a budget."""

from mslite.privacy.budget import DEFAULT_DELTA, Budget, noise_for
from mslite.privacy.noise import gaussian_noise, poisson_sample

__all__ = ["DEFAULT_DELTA", "Budget", "gaussian_noise", "noise_for", "poisson_sample"]
