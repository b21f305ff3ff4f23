"""The CPU's cases for everything but products, on a GPU."""

from gpu.machine import borrow

borrow(globals(), "attention")
borrow(globals(), "normalization")
borrow(globals(), "pooling")
borrow(globals(), "reduction")
borrow(globals(), "movement", without=["an_impossible_shape"])
borrow(globals(), "indexing", without=["iota", "non_zero"])
borrow(globals(), "programs")
borrow(globals(), "byte_layers")
borrow(globals(), "random")
borrow(globals(), "ordering", without=["arg_sort", "suppress", "random"])
borrow(globals(), "pointwise")
