"""Finite Markov chains, dense or sparse, with answers that are right entry by entry."""

from fermiac.markov.chain import MarkovChain

__all__ = ["MarkovChain"]
