"""The constants of the automatic reparameterisation."""

from fermiac.model.budget import Limit


class ReparameterisationSettings:
    # Finding the hyperparameters
    probes: tuple[int, int] = (7, 10)
    """The draws at which third derivatives are measured, and the directions at each."""
    nonlinear: tuple[float, float] = (0.7, 0.15)
    """The least part of a hyperparameter's gradient that is quadratic in the other coordinates, in
    the metric's units. It is 1 or more for most scales, and under 0.5 for a logistic regression's
    coefficient. The second is for one of a few bounded coordinates, which is likely a scale."""
    few: int = 12
    """A parameter with more bounded entries is likely a set of latent ones."""
    most_hyperparameters: int = 24
    """Enough for a 6 × 6 covariance matrix."""
    funnel: tuple[float, float] = (0.1, 2.5)
    """A hyperparameter's effect on each log scale, and on them all, that marks a funnel."""

    # Measuring the precision
    difference_step: float = 1e-5
    change_step: float = 1e-3
    """In conditional widths: for the Hessian, and for its change with the hyperparameters. That is
    exact for a normal prior with any step, and its rounding is magnified in a funnel's neck."""
    slope_steps: tuple[float, float] = (1e-7, 1e-4)
    """The same, in the kernel: for a forward difference, and for a central one."""
    slope_error: float = 1e-3
    """The rounding in a hyperparameter's slope, over its width, that calls for the second."""
    furthest_wall: float = 1e3
    """From the centre, in conditional widths."""
    trials: int = 96
    reach: float = 2.0
    """The hyperparameters at which the map is fitted, and the most interquartile ranges by which
    they pass the draws."""
    negligible_change: float = 1e-3
    """Of a gradient, in conditional widths."""
    negligible_error: float = 0.05
    """In a row of the precision, at the most extreme trial, if no number of terms is exact."""
    cheap_terms: int = 20_000
    """So many are kept however small their effect."""
    neck: tuple[float, int] = (1e-8, 500)
    """The tolerance and the steps of the maximisation that finds a funnel's neck."""
    most_terms: int = 32
    """Functions of the hyperparameters. A 3 × 3 covariance matrix needs 6."""
    dense_row: int = 128
    """A row with more entries keeps only those that stand out, as from a soft sum to zero."""
    pinning: float = 0.01
    """The share of its diagonal that such a row gains."""
    weakest: tuple[float, ...] = (1e-7, 1e-3, 1e-2, 0.1)
    """The partial correlations that are dropped: the least of these that can be afforded."""
    ordering: tuple[float, float] = (4e5, 1000.0)
    """The products that a factorisation may always have, and the work of planning each. Planning
    more may cost no more than warm-up has so far."""
    softness: float = 0.5
    """The distance from a bound within which a straightened coordinate bends, in its widths."""
    least_pivot: float = 1e-12
    """Of its diagonal entry at the typical hyperparameters. A smaller one is only rounding."""
    probing: Limit = Limit(work=1e11)
    """For one Hessian. It allows about 30,000 coordinates."""

    # Linearising
    linear_range: float = 0.5
    """The most by which a hyperparameter changes the log scales, as a root mean square."""
    margin: float = 7.0
    """The fall in their log density within that range. Twice what it lacks counts as misfit."""
    linear_work: tuple[float, float] = (1.5, 20.0)
    """What the map adds to a gradient: for each of its terms, and each coordinate."""
    modes: tuple[float, int] = (1e-4, 300)
    """The tolerance and the steps of the maximisation over the latent coordinates."""
    stiff_directions: int = 4
    """So many are left to the metric, and not held against a map."""

    # Rescaling
    draws_per_exponent: int = 3
    ridge: float = 1e-6
    explained: float = 0.75
    """The share of a scale's gradient that the regression may leave, beside a linear one."""
    families: int = 6
    """The scales whose locations are sought: those that govern the most."""
    least_share: float = 0.01
    """Of a coordinate's precision that is its prior's. The draws resolve no less."""
    scale_family: float = 0.02
    """The most that the regression for a location may leave, beside one with no scale. It leaves
    nothing unless the scale has an upper bound."""

    # Choosing between the two
    work: tuple[float, float, float] = (8.0, 12.0, 100.0)
    """What the map adds to a gradient: for each product of the factorisation, each of its entries,
    and each coordinate."""
    first_window: int = 4
    """Until then trajectories are cut short, and say little about the cost of a draw."""
    best_steps: float = 3.0
    """For each effective draw of a standard normal, over the fourth root of the dimension."""
    least_gain: tuple[float, float] = (2.0, 8.0)
    """The factor that the map must be able to save, to pay for a fit and a new kernel. The second
    is for a small model with no hierarchy, such as a curved ridge, which it seldom straightens."""
    tolerance: float = 4.0
    """The map stays unless it costs this many times what short windows of the user's coordinates
    did, since those seldom enter a funnel's neck."""
    fits: int = 5
    """The most in one warm-up."""
    better: float = 0.1
    """The fall in misfit for which a new map replaces the last."""
    usable: float = 0.15
    """The least share of trials by which a map is judged."""
    steepest: float = 1e6
    """A gradient at a draw, in widths, beyond which a map has failed there."""
    astray: tuple[float, float] = (3.0, 0.15)
    """A mean square of z, and the share of chains that may pass it. Hierarchies give 0.7 to 1.6 in
    every chain, and a mixture's other modes give hundreds."""
    poor: float = 1.0
    """A misfit beyond which scaling by powers is tried in its place."""
    useless: float = 3.0
    """And one at which the map isn't worth a trial."""
    uneven: float = 2.0
    """A map fits everywhere if no trial's misfit is this much above the median's."""


REPARAMETERISATION = ReparameterisationSettings()
