"""Runs a sampler until its draws are good enough, and judges them."""
