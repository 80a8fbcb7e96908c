"""Array operations with static shapes, their gradients, and graphs of them as plain data.

Importing a module defines its operations, so every module that has any is imported here.
"""

from fermiac.graph import arithmetic, arrays, fourier, linalg, maths, products

__all__ = ["arithmetic", "arrays", "fourier", "linalg", "maths", "products"]
