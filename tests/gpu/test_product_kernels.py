"""The CPU's cases for products, on a GPU."""

from gpu.machine import borrow

borrow(globals(), "matmul")
borrow(globals(), "conv")
borrow(globals(), "gradients")
borrow(globals(), "compressed")
borrow(globals(), "quantized")
borrow(globals(), "byte_products")
