"""The constants of the optimisers and of the search for modes, each with its reason."""

from dataclasses import dataclass

from fermiac.model.budget import Limit


@dataclass(frozen=True)
class Settings:
    limit: float = 1e100
    """A coordinate or a log density beyond this has run off. Its cube is still a float."""
    log_limit: float = 600.0
    """The same on a logarithmic scale, where the exponential overflows at 709."""
    work_per_coordinate: float = 200.0
    """What it costs NumPy to make and copy one coordinate of a point, in compiled operations."""
    compilation: Limit = Limit(work=5e7)
    """The work that takes about as long as compiling a kernel does."""
    batch: Limit = Limit(work=4e5, calls=1)
    """Evaluations that add little to the fixed cost of one launch."""
    tolerance: float = 1e-4
    """The rise in log density at which a maximisation stops: about 0.01 widths from the top."""
    valley: float = 1.0
    """The fall in log density that separates two modes. Chains cross a shallower one freely."""
    level: float = 0.01
    """Optima whose log densities differ by less are equally high."""
    wider: float = 10.0
    """The log of how much wider than the highest mode another may be, along each coordinate."""
    hessian: Limit = Limit(work=1e9, calls=20_000)
    """For one Hessian by differences of values. Beyond it, correlations go unmeasured."""

    # The search before sampling.
    strict_tolerance: float = 1e-11
    modes: Limit = Limit(calls=40, most=128)
    failures: int = 4
    rounds: int = 24
    starts: Limit = Limit(work=4e5, calls=14, least=32, most=128)
    first_gradients: Limit = Limit(calls=128)
    trials: Limit = Limit(work=2e7, calls=160, least=256, most=2048)
    rugged_trials: Limit = Limit(work=3.2e8, calls=320, least=4096, most=32768)
    blind_trials: Limit = Limit(work=3e7, calls=0)
    profile: Limit = Limit(calls=400)
    start_trials: Limit = Limit(calls=64, most=4096)
    dimensions: int = 200
    checked: int = 4
    unlikely: float = 7.0
    start_spreads: tuple[float, ...] = (2.0, 0.3, 8.0, 30.0, 0.01, 200.0, 1e4, 1e-5, 1e7)

    # fm.mode.
    mode_starts: Limit = Limit(work=1e7, calls=32, least=16, most=512)
    mode_steps: Limit = Limit(calls=120, most=1000)
    finalists: Limit = Limit(calls=2, most=3)
    funnels: Limit = Limit(calls=4, most=16)
    population: Limit = Limit(calls=8, most=24)
    evolved_dimensions: int = 50
    newton_dimensions: int = 1000
    integer_values: Limit = Limit(calls=128, most=2048)


SETTINGS = Settings()
