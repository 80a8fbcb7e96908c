"""Factorisations and solves of dense matrices. One that fails gives NaN."""

from fermiac.graph.linalg.cholesky import cholesky
from fermiac.graph.linalg.eigen import eigh
from fermiac.graph.linalg.general import determinant, inverse, inverted, is_singular, slogdet, solve
from fermiac.graph.linalg.singular import svd
from fermiac.graph.linalg.triangular import diagonal, solve_triangular

__all__ = [
    "cholesky",
    "determinant",
    "diagonal",
    "eigh",
    "inverse",
    "inverted",
    "is_singular",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
]
