"""The transcendental functions, as routines in the graph's own operations.

No vector maths library is portable, so these are what compiled code runs. Every lane takes the same
instructions: there are no tables, and rare cases sit behind a `when` that is skipped as a rule.
"""

from fermiac.graph.maths import (
    angles,
    bessel,
    differences,
    elementary,
    exponential,
    gamma,
    hyperbolic,
    incomplete,
    logarithms,
    logistic,
    modified_bessel,
    normal,
    powers,
    trigonometric,
    voigt,
    zeta,
)

__all__ = [
    "angles",
    "bessel",
    "differences",
    "elementary",
    "exponential",
    "gamma",
    "hyperbolic",
    "incomplete",
    "logarithms",
    "logistic",
    "modified_bessel",
    "normal",
    "powers",
    "trigonometric",
    "voigt",
    "zeta",
]
