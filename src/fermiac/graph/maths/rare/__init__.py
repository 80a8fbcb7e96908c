"""Routines that only `scipy.special` asks for, so that nothing else need import them."""

from fermiac.graph.maths.rare import (
    elliptic,
    gamma_quantile,
    hypergeometric,
    integrals,
    spherical_bessel,
)

__all__ = ["elliptic", "gamma_quantile", "hypergeometric", "integrals", "spherical_bessel"]
