"""Kernels, written in Python and compiled ahead of time. Only the builder imports them.

`scalar` is compiled once, `vector` once for each instruction set, and `language` is what both
are written in.
"""
