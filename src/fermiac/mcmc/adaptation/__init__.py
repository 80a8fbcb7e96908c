"""Warm-up: everything that tunes a kernel before the first kept draw."""
