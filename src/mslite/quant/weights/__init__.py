"""Smaller weights under float32 arithmetic: `--quant w8`, `w4` and `fp16`, and `--sparsity`."""
