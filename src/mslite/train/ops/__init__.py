"""Functions of tensors, with NumPy's names, broadcasting and indexing."""
