"""The CPU's cases for everything but products, on a GPU."""

from gpu.machine import borrow

borrow(globals(), "attention")
borrow(globals(), "normalization")
borrow(globals(), "pooling")
borrow(globals(), "reduction")
borrow(globals(), "movement")
borrow(globals(), "indexing", without=["iota", "non_zero_with_room_for_fewer_or_more"])
borrow(globals(), "programs")
borrow(globals(), "byte_layers")
borrow(globals(), "random")
borrow(globals(), "ordering", without=[])
borrow(globals(), "pointwise", without=[])
