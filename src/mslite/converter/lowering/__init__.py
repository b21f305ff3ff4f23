"""Decompositions that more than one format needs. They know nothing of any format."""
