"""Sweeps that update one block of parameters at a time, given all the others."""
