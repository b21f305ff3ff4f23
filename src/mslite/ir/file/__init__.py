"""Reading and writing `.msl` files."""
