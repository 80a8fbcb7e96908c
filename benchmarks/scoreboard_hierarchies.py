"""The scoreboard's cases of hierarchies and state spaces.

A run is judged by its share of draws under three exact quantiles of every hyperparameter and of one
latent value. The lowest of a scale's is in the funnel's neck.
"""

import sys
from functools import partial
from pathlib import Path

from scoreboard_case import Answer, Case

import fermiac as fm

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from hierarchical import HIERARCHIES, LEVELS

FEW_HITS = 0.003  # a share that is low by chance has a standard error that is low too


def solve(hierarchy, spelling, seed):
    draws = hierarchy.sample(spelling, seed=seed)
    shares = fm.Draws({"below": hierarchy.below(draws, spelling)}).expect(lambda below: below)
    return Answer(shares.value, LEVELS, shares.error, FEW_HITS, draws.evaluations, draws.problems)


CASES = {name: Case(partial(solve, hierarchy)) for name, hierarchy in HIERARCHIES.items()}
