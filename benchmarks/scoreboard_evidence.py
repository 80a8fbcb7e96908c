"""The scoreboard's cases of costly functions, rare events and refusals."""

CASES = {}
