"""The constants of integrals, expectations and importance sampling, each with its reason.

Work is counted in arithmetic operations, of which a core does about 10¹⁰ in a second.
"""

from __future__ import annotations

from fermiac.model.budget import Limit
from fermiac.numerics.modes.search import SearchBudget


class Settings:
    # How long a run may be.
    longest: Limit = Limit(1.5e13)
    """The default for `max_evaluations`: a few minutes."""
    brief: Limit = Limit(3e10)
    """A second or so, which is spent on resolving a doubt that the goal alone wouldn't pay for."""
    launch: Limit = Limit(4e9)
    """Between two chances to show progress, or to stop."""
    pilot: Limit = Limit(1e8, calls=1024, least=1024, most=2**18)
    """About 10 ms, and a point for every lane."""
    growth: int = 16
    """The factor between a run and the next, while the length needed is still unknown."""
    fewest_large: int = 20
    """Times that a rare, large value should turn up, which gives its frequency to 25%."""

    # Shares of the error allowed.
    zero_share: float = 0.1
    """Of `rtol` times the integral of |f|: the default `atol`."""
    lost_share: float = 0.5
    """That may be mass known to be left out."""

    # Random trials, where nothing but the run itself can find a rare, large value.
    trial_pilot: Limit = Limit(6e8, calls=2048, least=1024, most=2**22)
    """Without it, an event of chance 2e-6 that moves the mean by 0.1% is missed."""
    python_trials: Limit = Limit(1e11, most=2**18)
    """The least length for an uncompiled trial: ten seconds at most, by `call_cost`."""
    watched_calls: int = 4
    line_cost: float = 2000
    """Between a line of plain Python (0.05 µs) and one that calls NumPy (1 µs)."""
    entry_cost: float = 5
    """Of an array, for each line that can reach it."""
    draw_cost: float = 40
    """For each word that NumPy's generator makes."""

    # The pilot search.
    search: Limit = Limit(8e8, calls=2**13, least=2**13, most=2**22)
    """Random points: as long as compiling the kernel that tries them."""
    slope_share: float = 0.5
    """Of the windows, that look for a steep slope. With none, a peak on a flank is missed;
    each takes two points for a try, so with more a peak on a plateau is found less often."""
    starts: Limit = Limit(3e8, calls=24, least=24, most=4096)
    """Local optimisations, from the best of those points."""
    steps: Limit = Limit(calls=40, most=200)
    """Of each optimisation."""
    modes: SearchBudget = SearchBudget(depth=60, fruitless=6, singletons=6)
    """Deep, since a light mode may be all of one of the function's values. Ripples end it soon."""
    enough_hits: int = 30
    """Points on a mode, beyond which its mass is taken to show in the scatter."""
    ordinary_share: float = 1e-3
    """A mode that gets this share of uniform points needs no care: every pilot hits it."""
    unfound_modes: int = 100
    """That each mode found may stand for, when there are more than a search can find."""

    # Behaviour at the limits.
    sliver: float = 1e-6
    """A share of an axis, or of the mass, within which rounding may spoil the function."""
    negligible: float = 1e-12
    """A share of the mass, beyond which overflow and 0/0 count as 0."""
    regular_power: float = 0.9
    """Mass that falls off as this power of the distance needs no change of variables. A bounded
    function has 1, and uniform points have a finite variance above 0.5."""
    highest_power: float = 50
    """Of a change of variables: with more, a Sobol point's 52 digits would underflow."""
    pole_power: float = 0.2
    """A weaker pole inside the limits does little harm where it is."""
    most_parts: int = 16
    """Into which the limits are cut at poles. Each part has a search and a kernel of its own."""

    # The rules.
    replicates: int = 32
    """Shifted copies of a net. Student's t then widens an interval by only 4%."""
    replicates_on_a_line: int = 256
    """In one dimension a jump falls in one cell of a net, and few replicates may all miss it."""
    untuned: Limit = Limit(calls=2**15, most=2**10)
    """A fixed `n` below this is less than fitting a rule would evaluate."""
    tuning: Limit = Limit(4e9)
    """A run this short takes no longer than fitting and compiling another rule."""
    ideal_variance: float = 0.2
    """Of a well-fitted mixture's weights, over their squared mean: the price of heavy tails."""
    fitting_cost: float = 5e6
    """Of a mixture, for each entry of a scale matrix."""
    training: Limit = Limit(calls=2**12, most=2**14)
    """The most points in a round of training a VEGAS grid."""
    training_rounds: int = 20
    """A bound only: training ends once a few rounds have each gained under 10%."""
    steepest_grid: float = 4
    """The ratio of neighbouring bins' widths. Without a bound, a bell in a vast box is wrong."""
    most_cells: int = 64
    """Of VEGAS's stratification, so that 1,024 lanes give each cell several replicates."""
    damping: float = 0.75
    """Lepage's default β (2021, "Adaptive multidimensional integration: VEGAS enhanced")."""
    map_cost: float = 100
    """For each coordinate, of a change of variables or of a grid. A random draw costs two."""

    # Expectations.
    most_by_density: int = 30
    """Coordinates of a distribution with no quantiles. With more, its own draws are averaged."""
    reaches: tuple[int, ...] = (2**9, 2**14, 2**19)
    """From a typical outcome of a discrete distribution, each tried in turn."""
    outcomes: Limit = Limit(calls=2**16, most=2**24)
    """The most that are summed. `most` also bounds the values held in memory."""

    rounding: float = 1e-9
    """Compiled code may differ from Python by what would move the answer by this share."""

    # Importance sampling: the length of a run.
    importance_ess: Limit = Limit(most=100_000, calls=10_000)
    """The default goal: an error of 0.3% of a standard deviation, or 1% if calls are expensive."""
    importance_pilot: Limit = Limit(most=2**14, calls=2**11)
    """The draws that choose the length."""
    importance_batch: Limit = Limit(calls=1024)
    """Draws between two looks at Ctrl-C, if memory doesn't limit them sooner."""
    importance_draws: Limit = Limit(calls=2**22)
    most_kept: int = 2**26
    """Numbers that a run keeps to reach the default goal: half a gigabyte."""
    copies: int = 4
    """Of the draws in memory: the batches, their join, the natural values and scratch."""
    quick_draw: Limit = Limit(work=2000, calls=0, least=0)
    """Starting a lane costs more than so quick a draw does, so a lane then makes several."""

    # The search for mass that a proposal misses.
    most_searched: int = 200
    """Dimensions. Beyond them a mode says little about where the mass is."""
    importance_starts: Limit = Limit(work=1e6, calls=16, least=16, most=256)
    importance_steps: Limit = Limit(most=200, calls=30)
    """Of each maximisation."""
    missed_share: float = 1e-3
    """The share of the evidence that a missed mode must hold: a third of the default error."""

    # Population Monte Carlo.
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


SETTINGS = Settings()
