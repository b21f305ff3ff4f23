"""Weights and the state of training, in safetensors files."""
