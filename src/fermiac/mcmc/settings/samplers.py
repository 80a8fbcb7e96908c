"""The constants of `Fitted`, `Ensemble` and `Tempering`, and of the checks for missed mass."""

from fermiac.model.budget import Limit


class SamplerSettings:
    most_dimensions: int = 500
    """An ensemble has walkers in proportion to them, and a mixture's components are dense."""

    # Fitted: the kernel
    block: int = 32
    """Steps. The independence proposals of a block are evaluated in one batch."""
    independent: tuple[tuple[float, int], ...] = (
        (0.6, 30),
        (0.25, 28),
        (0.1, 24),
        (0.03, 16),
        (0.005, 8),
        (0.0, 2),
    )
    """From this acceptance up, so many steps of a block are independence proposals. On nearly
    normal densities, 30 make a tenth fewer calls for an effective draw than 28."""
    local_accept: float = 0.3
    """Of Crank-Nicolson steps: a little over a random walk's best, 0.234."""
    longest_step: float = 0.3
    """Any longer, and a Crank-Nicolson step would fail wherever an independence proposal does."""
    least_share: float = 0.15
    """Of the Crank-Nicolson steps, that are sparse, that are dense, and that are very short.
    With dense steps of one length alone, funnels and ridges take 10 to 40% more calls."""

    # Fitted: the proposal and its warm-up
    defensive_weight: float = 0.1
    """Of the wide copies of the fit; Hesterberg (1995) suggests 0.1 to 0.5."""
    gap_weight: float = 0.25
    """Of the component for a gap in the fit. It saves 40% of the calls on a line with outliers."""
    anchor_weight: float = 0.15
    """With several modes, this much stays at them whatever the chains do."""
    most_components: int = 32
    """Of the fit. Each costs time at every step."""
    good_fit: float = 0.6
    """An acceptance of independence proposals that more components would hardly improve."""
    small_gain: float = 0.1
    """In mean log density. A refit that gains less ends the warm-up."""
    window_growth: float = 1.4
    """Less than doubling, since the calls of a last window that wasn't needed are wasted."""
    window_entries: int = 1 << 21
    """A larger window is thinned."""
    remembered_blocks: int = 24
    """Those whose proposals are searched for a gap in the fit."""
    least_warm_up: int = 2000
    """Evaluations to find a gap in the fit, and as many again to fill it."""
    most_warm_up: tuple[int, int] = (100_000, 8000)
    """Evaluations; or so many for each dimension, if that is more."""

    # Fitted: the surrogate
    surrogates: tuple[tuple[int, float, float], ...] = ((2, 0, 1), (3, 0, 1), (4, 0.2, 4))
    """Each one's degree; how soon its coordinates turn into square roots, so that it can follow an
    exponential tail; and a factor on the squared distance up to which it is trusted."""
    surrogate_points: int = 3000
    points_per_monomial: int = 5
    """The most that it is fitted to, which bounds the time; and the fewest for each coefficient."""
    surrogate_gain: float = 1.02
    """The factor on the efficiency that a higher degree must bring."""
    tilts: tuple[float, float] = (-1.0, 2.0)
    """Their range. Wherever the surrogate is too low, a chain stays longer by that factor."""
    screened_weight: float = 0.35
    """Of the wide copy of a near-normal fit, whose surrogate turns most needless draws away.
    With the usual weight, chains stick in the exponential tail of a bounded parameter."""
    long_tail: float = 3.0
    """On a logarithmic scale, that copy's variance v grows by this times v², or v if that is less.
    Without it, one seed in three takes ten times the calls on a half-normal density."""
    even_weights: float = 0.4
    near_normal: float = 0.8
    """Warm-up ends once importance sampling is this efficient, without a surrogate and with one.
    Without, skewed posteriors reach 0.5 to 0.8 in the first window; ridges and funnels, 0.2."""

    # Ensemble
    walkers: tuple[int, int] = (32, 4)
    """At least, and for each dimension."""
    stretch_scale: float = 2.0
    """The a of Goodman and Weare (2010), who also use 2."""
    mode_jumps: float = 0.05
    """Differential moves that go the whole difference, to reach other modes (ter Braak 2006)."""
    turn: Limit = Limit(most=64, calls=8)
    """Steps before the halves change places. Compiled ones must outlast the cost of a launch."""
    ensemble_windows: tuple[int, ...] = (2, 2, 4, 8, 16, 32, 64)
    """In draws' worth of steps."""

    # Tempering: the ladders
    most_rungs: int = 32
    """Enough for a communication barrier of 15."""
    fewest_ladders: int = 8
    """The evidence's error comes from their differences."""
    depths: tuple[int, int] = (4, 8)
    """Of NUTS, on the lower rungs and on the top one, whose draws are kept."""
    covered: float = 2.0
    """Up to this log of p / q, draws from the reference reach what a divergence keeps NUTS from."""
    waiting: float = 3.0
    """A factor on the work: on each rung, every ladder waits for the longest trajectory."""
    chunk: Limit = Limit(work=2e9, calls=2048)
    """A fraction of a second, so that Ctrl-C is heard."""
    round_trips: float = 0.1
    """Needed for each effective draw."""

    # Tempering: the reference and its warm-up
    broad_weight: float = 0.03
    broad_width: float = 10.0
    """Of the broad component, over the widest mode's."""
    broadest_log: float = 3.0
    """Its width on a logarithmic scale, where ten times a mode's would overflow."""
    thoroughness: Limit = Limit(most=2, calls=1)
    """A factor on the draws, round trips and components below, if evaluations are cheap."""
    reference_components: int = 12
    """In all, unless the modes are many. Each costs time at every step."""
    first_round: int = 12
    """Scans. Each round doubles them (Syed, Bouchard-Côté, Deligiannidis and Doucet 2022)."""
    most_rounds: int = 10
    warm_up_trips: int = 6
    """Of each ladder, in the last round."""
    stage: Limit = Limit(work=1e10, calls=30_000, least=300_000)
    """Beyond it, a stage of warm-up ends with what it has."""
    exploration: Limit = Limit(work=3e9, calls=3000, least=90_000)
    """The same, for the ladders that look for further modes."""
    retry_effort: int = 4
    """A factor on every stage after a failed run."""

    # The checks
    least_judged: float = 0.002
    """A mode with less of the mass than this weighs under the error of the others."""
    sure_visits: float = 30.0
    """The visits to a mode that Laplace's estimate must promise before none is a fault."""
    least_mode_ess: float = 100.0
    """Of being in a mode, for a method that isn't meant to weigh them: an error of 5% at most."""
    neck_strata: tuple[float, ...] = (0.6, 0.75, 0.87, 0.97)
    """Quantiles of the log density. The draws between the first two are mapped to the last two."""
    neck_level: float = 0.001
    """The share of the draws above the log density at which a funnel's neck is taken to begin."""
    neck_draws: float = 4.0
    """Effective draws that a neck may lack by chance, out of 1,000 at most."""
    neck_probes: int = 2000
    greatest_neck_weight: float = 6.0
    """So that a few probes can't raise a false alarm."""


SAMPLERS = SamplerSettings()
