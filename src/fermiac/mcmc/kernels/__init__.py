"""Markov transitions that run in independent chains."""
