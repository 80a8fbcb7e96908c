"""Traced versions of SciPy functions. Each module is loaded when one of its functions is met."""
