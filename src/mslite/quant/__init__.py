"""Quantization: the schemes of `--quant`, their calibration, and the search for the fastest."""
