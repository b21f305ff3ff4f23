"""Kernels for the Cortex-M4. They are short, keep no state, and read weights where they lie."""
