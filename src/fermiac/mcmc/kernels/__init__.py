"""Markov transitions, each written for one chain and traced. None of them tunes anything.

Each file has its state, and then its `step(rng, density, chain, tuning)`, which returns the new
state and a report.
"""
