"""The constants of the transitions and of their warm-up."""

from fermiac.model.budget import Limit


class KernelSettings:
    # Hamiltonian dynamics
    divergent: float = 1000.0
    """The energy error of a divergence (Hoffman and Gelman 2014). So great a fall is a wall."""
    deepest: int = 15
    """The most doublings that NUTS has room for."""
    discontinuous: float = 0.05
    """A change in energy with under this share in the momentum is a jump in the density. Without
    this a step function costs 3 times as much, and a penalty of -1e10 is refused."""
    lenient_halvings: int = 3
    """At a pole the error is the same at every scale, so the finest steps need only be stable.
    Without this a funnel that ends at a wall costs about 3 times as much."""
    hmc_jitter: float = 0.2
    """Of the step size, since a fixed length can resonate with the target (Neal 2011)."""
    hmc_steps: tuple[int, int] = (16, 512)
    """The most in a trajectory: in the first window, and after doubling in each."""

    # The length of NUTS's trajectories
    early_depths: tuple[int, ...] = (2, 3, 5, 8)
    """In the first windows. Until the metric is good, long trajectories are wasted, and would carry
    a chain from a poor start far out onto a plateau, as where a hierarchy's scale is near 0.
    They save a fifth of the work on a hierarchy of 600 parameters."""
    usual_halving: tuple[float, int] = (10.0, 8)
    strict_halving: tuple[float, int] = (1.5, 11)
    """A step's tolerance in energy, and the most halvings."""
    often_halved: float = 0.01
    """If this share of the draws halve a step, the curvature varies, and halving becomes strict.
    Without this a funnel costs 1.4 times as much, and a banana twice."""

    # The step size
    least_rate: float = 0.3
    """The rate of adaptation falls as 1 / windows (Robbins and Monro 1951), but only to this."""
    highest_accept: float = 0.97
    """A retry asks for no more than this; from 0.8, that is two retries."""

    # The metric
    dense_up_to: int = 128
    low_rank_up_to: int = 20_000
    low_rank: int = 24
    """Beyond these dimensions, a metric has this rank at most, and then is diagonal."""
    least_eigenvalue: tuple[float, float] = (1.2, 1.4)
    """Dense and of low rank. A direction nearer to 1 than this gains less than it costs."""
    walled: float = 0.02
    """The share of draws that meet zero density, beyond which gradients overstate the widths.
    Without this HMC is refused beside a wall."""

    # Windows of warm-up, in draws' worth of steps
    windows: tuple[int, ...] = (6, 6, 8, 12, 20, 32, 50, 80, 130, 200, 300)
    """They grow as Stan's do, but start short, since the chains pool their draws."""
    last_window: int = 20
    """For the step size alone."""
    warm_up: Limit = Limit(work=3e9, calls=100_000, least=1_000_000)
    """Beyond it, warm-up ends with what it has."""
    tuning_chains: int = 256
    """Of a GPU's thousands. The CPU would take too long over all."""
    mixed: float = 1.35
    """Total over within-chain variance: an R-hat of 1.16."""
    spared: tuple[int, float] = (50, 0.005)
    """In windows of so many draws, this share of the coordinates need only have stopped drifting.
    A few of a horseshoe's thousands are always slow, and waiting for them made warm-up five times
    as long, with no better tuning."""
    negligible: float = 25.0
    """Log mass, beside the best chain's."""

    # One launch of the compiled loop
    chunk: Limit = Limit(work=2e9, calls=512)
    """A fraction of a second, so that Ctrl-C and the progress bar are heard."""
    chunk_entries: int = 16_384
    """For each chain, so that a block's draws stay in its core's cache."""
    efficient_chunk: Limit = Limit(most=32, calls=1)
    """In draws. Lanes idle at the end of a chunk, so even costly chunks grow to this."""


KERNELS = KernelSettings()
