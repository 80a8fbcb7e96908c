"""Traced versions of NumPy's functions. Importing a module registers its rules."""

from fermiac.tracing.numpy import (
    creation,
    indexing,
    numerical,
    piecewise,
    products,
    rearranging,
    reductions,
    shapes,
    sorting,
    ufuncs,
)

__all__ = [
    "creation",
    "indexing",
    "numerical",
    "piecewise",
    "products",
    "rearranging",
    "reductions",
    "shapes",
    "sorting",
    "ufuncs",
]
