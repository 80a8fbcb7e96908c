"""Turns NumPy, `math`, SciPy and `Generator` calls into a graph. Knows nothing about sampling."""
