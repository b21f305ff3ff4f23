"""Compiles the kernels and the C core into one library. Runs at install time, never at inference."""
