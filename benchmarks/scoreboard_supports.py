"""The scoreboard's cases of walls, steps and angles."""

CASES = {}
