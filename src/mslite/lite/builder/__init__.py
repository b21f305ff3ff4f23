"""Compiles the kernels and the C core into one library. It never runs at inference."""
