"""The transcendental functions, as routines in the graph's own operations.

No vector maths library is portable, so these are what compiled code runs. Every lane takes the same
instructions: there are no tables, and rare cases sit behind a `when` that is skipped as a rule.
"""

from fermiac.graph.maths import exponential, hyperbolic, logistic, powers, trigonometric

__all__ = ["exponential", "hyperbolic", "logistic", "powers", "trigonometric"]
