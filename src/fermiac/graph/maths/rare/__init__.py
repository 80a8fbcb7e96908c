"""Routines that only `scipy.special` asks for, so that nothing else need import them."""
