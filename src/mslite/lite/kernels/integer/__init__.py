"""Kernels on bytes, compiled for each width of vector."""
