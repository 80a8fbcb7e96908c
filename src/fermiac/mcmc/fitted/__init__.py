"""Sampling and searching for a density that has no gradient, or whose every call is expensive."""
