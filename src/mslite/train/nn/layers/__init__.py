"""The cells that networks are made of, with PyTorch's parameter names, layouts and defaults."""
