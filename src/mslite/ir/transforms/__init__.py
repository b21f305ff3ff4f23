"""Graphs made from graphs: gradients, batches, and the markers that steer them."""

# These register the rules of `If` and `Loop`, which call back into the walks.
from mslite.ir.transforms import control_batching, control_gradients  # noqa: F401
