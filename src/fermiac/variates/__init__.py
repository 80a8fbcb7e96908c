"""Exact independent draws: set up once in NumPy, then draw in lanes."""
