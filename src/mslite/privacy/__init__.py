"""What differentially private training and rounds share: secure randomness, and a budget."""

from mslite.privacy.budget import Budget

__all__ = ["Budget"]
