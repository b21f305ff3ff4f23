"""Kernels, written in Python and compiled ahead of time. Only the builder imports them.

`scalar` is compiled once, `vector` and `integer` once for each width of vector, and `dot` also for
each set that adds dot products of bytes. `language` is what all of them are written in.
"""
