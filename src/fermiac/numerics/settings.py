"""The constants of the optimisers, the search for modes and the mixtures, each with its reason.

A limit of `calls=0` leaves a step out where each evaluation is a call into Python.
"""

from fermiac.model.budget import Limit


class Settings:
    limit: float = 1e100
    """A coordinate or a log density beyond this has run off. Its cube is still a float."""
    log_limit: float = 600.0
    """The same on a logarithmic scale, where the exponential overflows at 709."""
    work_per_coordinate: float = 200.0
    """What it costs NumPy to make and copy one coordinate of a point, in compiled operations."""
    batch: Limit = Limit(work=4e5, calls=1)
    """Evaluations that add little to the fixed cost of one launch."""
    compilation: Limit = Limit(work=5e7)
    """Evaluations that take less time than compiling another kernel would."""
    hessian: Limit = Limit(work=1e9, calls=20_000)
    """For one Hessian by differences of values. Beyond it, correlations go unmeasured."""

    tolerance: float = 1e-4
    """The rise in log density at which a maximisation stops: about 0.01 widths from the top."""
    strict_tolerance: float = 1e-11
    """For a second mode. At the usual one, stalls along Rosenbrock's valley pass for modes."""
    level: float = 0.01
    """Log densities that differ by less are equal. More noise than this makes maxima of its own."""
    valley: float = 1.0
    """The fall in log density that separates two modes. Chains cross a shallower one freely."""
    negligible: float = 10.0
    """Log mass below the heaviest mode's, with room for the error of Laplace's estimate."""
    unlikely: float = 7.0
    """Log mass below the heaviest mode's, at which a thousand draws would hold one from it."""
    wider: float = 10.0
    """The log of how much wider than the highest mode another may be, along each coordinate."""

    # The search before sampling. With one mode it should take a small part of a short fit.
    start_spreads: tuple[float, ...] = (2.0, 0.3, 8.0, 30.0, 0.01, 200.0, 1e4, 1e-5, 1e7)
    """Random starts are uniform on ±2, as Stan's are, and then on these until enough are finite."""
    start_trials: Limit = Limit(calls=64, most=4096)
    """At each of those spreads."""
    checked: int = 4
    """The starts at which the user's own function is called, to check the compiled one."""
    dimensions: int = 200
    """Beyond it there is no search, since a mode says little about where the mass is."""
    starts: Limit = Limit(work=4e5, calls=14, least=32, most=128)
    """Maximisations in a round. The work is for one step of them all."""
    first_gradients: Limit = Limit(calls=128)
    """For one gradient by differences at each start, though there are always six starts."""
    trials: Limit = Limit(work=2e7, calls=160, least=256, most=2048)
    """The points that a round chooses its starts from."""
    rugged_trials: Limit = Limit(work=3.2e8, calls=320, least=4096, most=32_768)
    """The same, once there are two modes. With one mode, they would treble the search's time."""
    blind_trials: Limit = Limit(work=3e7, calls=0)
    """Where the density underflows. In the plane, about ten land on a mode 1,000 widths away."""
    profile_distances: Limit = Limit(calls=8, most=22)
    """Along each way out from a mode, to about a million widths."""
    profile_axes: Limit = Limit(calls=10, most=50)
    rounds: int = 24
    modes: Limit = Limit(calls=40, most=128)
    """A mixture with a component for each of more costs more than tempering without them."""
    failures: int = 4
    """Optima that are no modes, after which the rest are likely more of the same funnel."""

    # fm.mode, which may spend about a second.
    mode_starts: Limit = Limit(work=1e7, calls=32, least=16, most=512)
    """The work is for one step of them all."""
    mode_steps: Limit = Limit(calls=120, most=1000)
    finalists: Limit = Limit(calls=2, most=3)
    """The modes that are polished, since one that stalled at a wall may then overtake the first."""
    integer_values: Limit = Limit(calls=128, most=2048)
    """The values tried for each integer in a round."""
    population: Limit = Limit(calls=8, most=24)
    """Of differential evolution, for each coordinate. SciPy's default is 15."""
    evolved_dimensions: int = 50
    newton_dimensions: int = 1000
    """Beyond it, inverting the Hessian takes seconds, and so does probing each axis alone."""

    # Student t mixtures
    heavy_tails: float = 3.0
    """The degrees of freedom of a defensive component: the fewest whole ones with a variance."""
    even_weight: float = 0.2
    """Spread evenly over the modes, so that one that Laplace weighs too light is still tried."""

    # The refit
    least_weight: float = 1e-4
    """A lighter component is dropped."""
    slight: float = 1e-3
    """Of the mean weight. Lighter points would hardly move a fit, and are left out to save time."""
    points_per_dimension: int = 10
    """Effective points that give a component its shape."""
    least_gain: float = 0.01
    """In mean log density, which is about the share of the proposals that a better fit saves."""
    most_points: int = 4000
    """More draws are thinned to this, which bounds the time of a refit."""

    # Incremental mixture importance sampling
    thin_ratio: float = 3.0
    """Where p / q is greater, q needs more mass. A chain stays about this many steps there."""
    suspect_ratio: float = 10.0
    """A point with a greater ratio is tried as the centre of a new component."""
    unreached_ratio: float = 40.0
    """Beyond it, a run of ordinary length has too few visits to weigh the region."""
    negligible_mass: float = 1e-4
    missable_mass: float = 3e-3
    """Under the standard error of a tail probability of 1% from 1,000 effective draws."""
    endless: float = 1000.0
    """Standard deviations of the draws. Mass that far out shows an improper density."""
    most_evaluations: int = 50_000
    """About a fifth of a run on the ridges that need them all."""
    points_per_component: int = 32
    """Drawn from a new component, for each dimension and two more."""


NUMERICS = Settings()
