"""Graphs made from graphs: gradients, batches, and the markers that steer them."""
