"""Traced versions of NumPy's functions. Importing a module registers its rules."""

from fermiac.tracing.numpy import creation, indexing, products, reductions, shapes, ufuncs

__all__ = ["creation", "indexing", "products", "reductions", "shapes", "ufuncs"]
