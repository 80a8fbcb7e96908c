"""The constants of the stopping rule and of the convergence check."""

from fermiac.model.budget import Limit


class RunSettings:
    """Limits on evaluations are for an ESS of 1,000. A core does about 10¹⁰ operations a second."""

    # Chains

    chains: int = 16
    """Two full vectors at the widest. It is fixed, so that a seed means the same on every host."""
    costly_chains: tuple[tuple[int, int], ...] = ((2000, 16), (500, 8), (0, 4))
    """From this goal up, so many chains of `Fitted` for an uncompiled function. R-hat reaches 1.01
    at an ESS of about 130 a chain. With fewer, its batches are too small for an executor."""
    superchains: int = 16
    """Groups of many short chains, for nested R-hat (Margossian et al. 2024)."""
    short_chains: tuple[int, int, int] = (256, 2**11, 2**16)
    """The fewest that are treated as many short chains, a GPU's usual number, and its most."""
    short_coordinates: int = 2**19
    """Of all those chains together, since tuning and diagnostics are done on the CPU."""

    # The length of a run

    first_draws: Limit = Limit(least=256, most=256, calls=32)
    """Draws in each chain before the first check. Most fits by NUTS need no more. Where calls are
    costly, it is as many as independent draws would need for the goal, if that is more."""
    first_short_draws: int = 32
    """The same, in each of many short chains."""
    growth: tuple[float, float] = (1.2, 8.0)
    """The least and the most by which a run grows between checks, while its ESS is unreliable."""
    margin: float = 1.1
    """On the forecast length, so that one more check usually ends the run."""
    costly_growth: tuple[float, float] = (1.1, 1.5)
    costly_margin: float = 1.03
    """The same two, where a needless draw costs more than a needless check. One spell of a
    stuck chain can treble the forecast, so the most holds until R-hat has passed too."""
    reliable_ess: float = 25
    """For each chain. Vehtari et al. (2021) ask for 100; a forecast needs less than a report."""
    diagnostic_work: float = 5000
    """Several times the arithmetic of diagnosing one value."""
    unthinned: int = 2000
    """Draws in each chain, or more for a high goal. A run that needs twice as many is thinned."""
    wide: int = 256
    """Parameters, from which draws may cost as much to keep and diagnose as to make.
    Thinning them early halves the time at 1,000 dimensions."""
    wide_draws_per_ess: float = 1.75
    """Thinning those to this many loses an eighth of the ESS at most."""

    # Giving up, and trying again

    budget: Limit = Limit(work=1.2e11, least=6e7, calls=1.5e6)
    """A run ends if its goal is forecast to need more: a few seconds, for a cheap density."""
    trial: Limit = Limit(work=1e10, least=1e6, calls=120_000)
    """What is spent before such a forecast is believed."""
    retries: int = 2
    """With a higher target acceptance: that saved 23 of 24 runs of HMC or plain NUTS on funnels."""

    # Under max_evaluations

    search_share: float = 0.5
    after_search: int = 1000
    """The search may take that share; or more, if it leaves this many for each dimension and two
    more. Warm-up and sampling together take more than that on every case of the scoreboard."""
    warm_up_share: float = 0.6
    """Of what the search leaves. Warm-up is seldom over half of the rest of a run."""
    first_draw: int = 400
    """Evaluations that it leaves in any case: a turn of each half of an ensemble, and some."""
    longest_step: int = 1024
    """The evaluations that a step of warm-up may take: a trajectory of NUTS at depth 10."""
    last_checks: int = 32
    """Evaluations that sampling leaves, for comparing the function with itself at the end."""

    # The convergence check

    rhat: float = 1.01
    """Vehtari et al. (2021)."""
    strict_components: int = 1000
    """With more, R-hat may be as high as chance would make it for that many healthy chains."""
    strict_effort: float = 4.0
    """A factor on the budget, for a run that lacks only the length to bring R-hat down to 1.01.
    Sixteen slow chains need an ESS of 2,000 to 3,500 for that."""
    short_rhat: float = 1.1
    """For many short chains (Gelman and Rubin's old limit); nested R-hat judges the rest."""
    nested_rhat: float = 1.001
    """Its variance between superchains is then as small as that of an ESS of 8,000."""
    least_ess: float = 100
    """Of a run of fixed length. Below it, the estimate of the ESS is itself unreliable."""
    rare_divergences: float = 2e-4
    """Of all transitions: far less mass than the Monte Carlo error at an ESS of 1,000."""
    subset: int = 32
    """Components that are diagnosed while a run with over four times as many is still short.
    That saves a fifth of the time at 1,000 dimensions."""
    in_step: float = 0.995
    """A rank correlation at which two components are reported as moving together."""
    end_checks: int = 8
    """Draws at which the compiled function is compared with the user's own, at the end."""
    rounding_edge: float = 25.0
    """On a logarithmic scale, draws beyond this are near where floats round on to a bound.
    Unchecked, the mean of Beta(0.05, 0.05) is 10 standard errors off at an ESS of 10,000."""
    lost_mass: float = 1e-3
    """The share of draws that may lie a few e-folds from that: one draw at an ESS of 1,000."""
    changed: float = 0.1
    """In log density at those draws: the function is no longer what it was."""
    rounded_zero: float = 1e-9
    """How far below 0 a density may seem to be, once its Jacobian is taken off again."""
    density_probes: int = 100
    """Calls of a function that was never negative, to tell a density from the log of one."""
    faded: float = 1e-20
    """Of its highest value. A log density that touches 0, as a power does, is never seen so low."""
    near_zero: float = 0.1
    """Of that value. Under it, as 6x(1 - x) goes, a function may be either, and gets a note."""

    # Testing for the cause of a failure

    cause_tests: Limit = Limit(calls=2000, most=200_000)
    """Evaluations; or half as many as the run made, if that is more."""
    tested_axes: int = 48
    """Of many coordinates, those whose widths are measured."""
    decades: int = 8
    """Beyond the furthest draw, through which the mass must stay level to be called endless."""
    level_mass: float = 1.5
    """The fall in log mass that is allowed there. A tail of x^-1.1 falls by more."""
    pole_rise: float = 0.1
    """In log density, whenever the distance to an edge shrinks a hundredfold."""
    narrowing: float = 3.0
    """A funnel's least factor on the widths."""
    neck_rise: float = 0.4
    """Of the log of the volume lost. The draws of an exact funnel rise by all of it."""
    valley: float = 5.0
    """The fall in log density between two modes, at which chains seldom cross."""


RUN = RunSettings()
