"""Numerical tools that several families of methods share."""
