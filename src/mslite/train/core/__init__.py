"""Tensors, and the contexts that run or record what is done to them."""
