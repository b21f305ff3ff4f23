"""Tunes the constants of a changed graph, until it answers as the original does."""
