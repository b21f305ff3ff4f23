"""Functions of functions. They compose in any order."""
