"""The scoreboard's cases of hierarchies and state spaces."""

CASES = {}
