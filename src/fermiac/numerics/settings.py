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
    frugal_dimensions: int = 3
    frugal_starts: int = 2
    frugal_trials: int = 24
    """With an uncompiled function of so few coordinates, the search would take most of a fit's
    calls. It maximises from so many starts, and tests the slope at twice so many trials."""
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

    # The search by mass, for many parameters and for funnels
    fewest_for_mass: int = 8
    """Coordinates. With fewer, a mode beside a funnel's tip still shows where the mass is."""
    agreement: float = 0.25
    """If fewer of the first maximisations reach a lone mode, it may lie at the end of a neck."""
    displaced: float = 2.5
    """Widths between a mode and the mass about it, at which it lies in a neck. A regression's
    scale is displaced by 1 if it has 14 coefficients for 100 data."""
    fixed_draws: int = 4
    """That stand for a normal. With two, all coordinates would move as one."""
    finer_draws: int = 16
    fresh_draws: int = 32
    """That fit it again, and that weigh it, when there are several. Four leave a funnel of ten
    coordinates 12 too low in log mass."""
    first_normals: tuple[float, ...] = (0.3, 0.03, 1e-3, 1e-5, 1e-8)
    """The widths that a fit may begin with."""
    leg: int = 30
    """Steps of L-BFGS, after which it is told the new widths. Textbook hierarchies take two."""
    leg_tolerance: float = 3e-3
    fits: Limit = Limit(work=2e6, least=8, most=16)
    """Made side by side. The work is for one step of them all."""
    legs: Limit = Limit(work=1.5e9, least=5, most=12)
    """The work is for all the legs of those fits."""
    clear_gain: float = 3.0
    """In log mass. Normals replace maxima if they hold more by so much, or are more in number and
    hold no less by it."""
    misfit: float = 100.0
    """The variance of a normal's log weights, for each coordinate, beyond which its valleys are no
    evidence. Centred hierarchies give about 1, and a non-centred Gaussian process a million."""
    settled: float = 0.3
    """The rise over a leg at which a fit has arrived."""
    deep_valley: float = 6.0
    """The fall in the bound between two regions. A chain crosses one so deep a few times a run."""
    lines: Limit = Limit(work=2e6, least=8, most=64)
    """The most coordinates that are searched along. The work of these four is for one point each
    way, and a line has a few dozen."""
    directions: Limit = Limit(work=4e6, least=4, most=7)
    """Those of them that the rest follow. With one more, they fill a vector of lanes."""
    line_points: Limit = Limit(work=4e6, least=16, most=32)
    probed_groups: Limit = Limit(work=3e5, least=4, most=16)
    """Of coordinates that move together, to show which of them have a second hump."""
    line_reach: float = 1e4
    """Widths. A line begins at 3."""
    regions: int = 12
    """Each costs an evaluation at every step of a chain, and there are only 16 chains."""

    # Relabellings
    most_labels: int = 50
    labelled_modes: int = 6
    """Of one labelling. A mixture with more has components that overlap, and chains pass freely."""
    same_entry: float = 0.1
    """Widths. Optima are found to about a hundredth of one."""
    fewest_data: int = 8
    """An array of as many numbers is taken for data."""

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
    rugged_levels: int = 4
    """With optima at more heights than this, and under an eighth of them at the top, it anneals."""
    annealed: Limit = Limit(work=1e6, calls=12, least=16, most=128)
    """The population. The work is for one step of them all."""
    hop: int = 50
    """Steps of each maximisation, as in `maximise`."""
    generations: Limit = Limit(work=1e10, calls=20, least=4, most=150)
    idle_generations: Limit = Limit(calls=10, most=40)
    """Without a new best, after which it stops."""
    cooling: float = 0.85
    swept: Limit = Limit(work=2e7, calls=128, least=16, most=256)
    """Values of each coordinate, in a generation. One in 70 improves on Rastrigin's last ripple."""
    necks: Limit = Limit(calls=3, most=16)
    """The scales that are followed towards 0."""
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
