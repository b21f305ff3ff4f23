"""Structured pruning: removes whole channels, heads and feed-forward units, and recovers."""
