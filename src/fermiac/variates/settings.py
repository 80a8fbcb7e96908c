"""The accuracy that the independent samplers promise, and the work they may do to reach it."""

from fermiac.model.budget import Limit


class Settings:
    # The scan for a density's features

    grid: Limit = Limit(most=2**17, calls=2**14)
    """About so many points. docs/independent-draws.md gives the features that they find."""
    densest_grid: Limit = Limit(most=2**22, calls=2**17)
    """For a density that is 0 at every point of the first grid."""
    bulk: Limit = Limit(most=2**15, calls=2**15 // 3)
    """Points across the bulk of the mass, at which the finished table is checked."""
    flat: float = 0.05
    """A mode is located to within this much of its log density, which suffices for a cut."""
    far: float = 1e25
    """Beyond this, a formula that changes its ways has probably overflowed: x**12 soon will."""

    # Inversion

    u_error: float = 1e-10
    """The most that |F(x) - u| may be, as in SciPy's `NumericalInversePolynomial`.

    It is also the error allowed relative to the nearer tail.
    """
    worst_u_error: float = 1e-3
    """A table that may be off by more is refused; one between the two brings a warning."""
    piece_error: float = 1e-13
    """Of one piece, as a fraction of the whole mass, so that a thousand add up to `u_error`."""
    far_tail: float = 1e-20
    far_tail_error: float = 1e-7
    """The relative error allowed beyond `far_tail`, where no draw will ever fall."""
    negligible: float = 1e-306
    """A piece with less of the mass is dropped, since its probability would underflow."""
    pieces: Limit = Limit(most=300_000, calls=60_000)
    """The most that are fitted, at 17 evaluations each."""
    tail_pieces: int = 12_000
    """After so many only the error in u counts, so that noisy tails leave work for the bulk."""
    log_range: float = 3.0
    """The change in log density across a first piece. At 4 more are split, for 3% more calls."""

    # Rejection

    pilot: Limit = Limit(most=2**13, calls=2**10)
    """Proposals among which the search for the bound starts."""
    population: int = 64
    generations: int = 100
    """Of differential evolution. Alone it fell 6% short of a bound in 30-D, so BFGS follows."""
    margin: float = 1e-6
    """Of the bound over the greatest ratio on the line. A user's bound may be short by as much."""
    search_margin: float = 1e-3
    """The same in several dimensions, where the maximum is less exact. It wastes one in 1,000."""
    unreached: float = 1e-6
    """The fraction of the mass that may lie outside the proposal's support."""
    least_rate: float = 1e-8
    """Of acceptance. A single draw then takes about a second."""
    proposals: Limit = Limit(most=1e12, calls=1e9)
    """In one call, which then takes about an hour."""
    restarts: int = 20
    """After a breach of the bound. The extra margin on its logarithm doubles each time."""
    rate_estimate: Limit = Limit(most=2**27, calls=200_000)
    """Numbers proposed to tell an acceptance rate from `least_rate`."""
    acceptance_estimate: Limit = Limit(most=2**23, calls=30_000)
    """Numbers proposed for `.acceptance`, which needs three digits at most."""
    constant_estimate: Limit = Limit(most=2**29, calls=500_000)
    """Numbers proposed for the normalising constant, whose error biases a method that uses it."""

    # Adaptive rejection

    loose_hull: float = 0.15
    tight_hull: float = 0.001
    """The fraction of the hull that is not accepted unseen, at first and for long runs."""


SETTINGS = Settings()
