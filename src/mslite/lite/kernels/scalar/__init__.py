"""Kernels that are compiled once, for the baseline instruction set."""
