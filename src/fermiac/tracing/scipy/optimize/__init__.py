"""The root finders of `scipy.optimize`.

An equation may have several roots, and which is found depends on every step. So each method takes
the steps that SciPy's does, though the gradient comes from the equation alone.
"""

from fermiac.tracing.scipy.optimize import minima, scalar, systems

__all__ = ["minima", "scalar", "systems"]
