"""The constants of `importance`, and of fitting a mixture by population Monte Carlo."""

from dataclasses import dataclass

from fermiac.model.budget import Limit


@dataclass(frozen=True)
class ImportanceSettings:
    # The length of a run
    ess: Limit = Limit(most=100_000, calls=10_000)
    """The default goal: an error of 0.3% of a standard deviation, or 1% if calls are expensive."""
    pilot: Limit = Limit(most=2**14, calls=2**11)
    """The draws that choose the length."""
    batch: Limit = Limit(calls=1024)
    """Draws between two looks at Ctrl-C, if memory doesn't limit them sooner."""
    draws: Limit = Limit(calls=2**22)
    most_kept: int = 2**26
    """Numbers that a run keeps to reach the default goal: half a gigabyte."""
    copies: int = 4
    """Of the draws in memory: the batches, their join, the natural values and scratch."""
    quick: Limit = Limit(work=2000, calls=0, least=0)
    """Starting a lane costs more than so quick a draw does, so a lane then makes several."""

    # The search for mass that a proposal misses
    most_searched: int = 200
    """Dimensions. Beyond them a mode says little about where the mass is."""
    starts: Limit = Limit(work=1e6, calls=16, least=16, most=256)
    steps: Limit = Limit(most=200, calls=30)
    """Of each maximisation."""
    matters: float = 1e-3
    """The share of the evidence that a missed mode must hold: a third of the default error."""

    # Population Monte Carlo
    most_fitted: int = 500
    """Dimensions, since each component is a dense matrix."""
    defensive_weight: float = 0.15
    """Hesterberg (1995) suggests 0.1 to 0.5."""
    population: Limit = Limit(most=8192, calls=1024)
    population_per_dimension: Limit = Limit(most=400, calls=100)
    """The draws of a round: at least, and for each dimension of each mode."""
    most_rounds: int = 30
    most_splits: int = 14
    least_ess: float = 30.0
    """Below this effective sample size, one round can't be told to be better than another."""
    good_efficiency: float = 0.5
    good_weight: float = 12.0
    """Fitting ends at this effective share of the draws, if none weighs more times the mean."""


IMPORTANCE = ImportanceSettings()
