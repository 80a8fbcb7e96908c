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


SETTINGS = Settings()
