"""Chooses the coordinates that a fit samples in, where the declared ones would be a poor choice."""
