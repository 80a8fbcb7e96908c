"""The constants of Student t mixtures and of their fitting."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MixtureSettings:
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


MIXTURES = MixtureSettings()
