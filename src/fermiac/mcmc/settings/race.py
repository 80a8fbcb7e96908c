"""The constants by which a default fit changes from NUTS to `Fitted`."""

from fermiac.model.budget import Limit


class RaceSettings:
    most_dimensions: int = 20
    """Beyond it, a fitted mixture seldom matches a density that is hard for NUTS."""
    overhead: float = 1e5
    """The arithmetic that compiled code does in the time of `Fitted`'s own work on one point."""
    usual_evaluations: tuple[int, int] = (10_000, 4000)
    """What `Fitted` takes on a density that isn't normal: so many, and more for each dimension."""
    steps_per_ess: float = 4.0
    """NUTS's first 256 draws in each of 16 chains."""
    healthy: float = 12.0
    """Gradients for each of those steps. A normal density takes 3 to 7."""
    first_windows: int = 4
    """Of NUTS's warm-up, in which its trajectories are cut short."""
    most_growth: float = 1000.0
    """Of a forecast over the work so far. Chains that haven't moved make it infinite."""
    hopeless: float = 25.0
    """Times its usual evaluations. `Fitted` would take many seconds, and likely be refused."""
    lead: float = 1.5
    """NUTS's forecast must be this many times `Fitted`'s usual work, or what its trial spends."""
    promising: float = 3.0
    """A trial that is set to win may spend this many times the forecast, which early on is low."""
    opening: Limit = Limit(work=4e6)
    """For the first steps of a window, so that even 500 gradients for each take a moment."""
    again: float = 4.0
    """The growth in that forecast which earns another trial, so the last is most of their cost."""
    least_ess: float = 3000
    """What 16 chains need for an R-hat of 1.01."""
    share: float = 0.5
    """Of `max_evaluations`, by which a trial must be over."""


RACE = RaceSettings()
