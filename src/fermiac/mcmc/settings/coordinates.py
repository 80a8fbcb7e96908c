"""The constants of the search for walls and periods, and of the choice of an angle's form."""

from fermiac.model.budget import Limit


class CoordinateSettings:
    # Walls
    distant: float = 1e6
    """Times the size of the start. Measured from a wall so far off, a value loses six digits."""
    vague: float = 100.0
    """With no start, walls this far to both sides of 0 would only scatter the first guesses."""
    finest: float = 1e-10
    """A width on the logit scale that floats still resolve into 100,000 steps."""
    thin: float = 5.0
    """A ridge is this many times as long as it is wide."""
    bent: float = 5.0
    """A factor between the falls along it, in the walls' coordinates and in the user's."""
    nudge: float = 1e-6
    """A start on a wall moves this share of the way to the other wall, or of 1."""
    walls_checked: int = 12
    """By the user's own function, as a guard on what the graph proved."""

    # Walls of a function that has no graph
    near: float = 2.5
    """Standard deviations. A wall that is further from the mass costs few calls, and is left."""
    halvings: int = 24
    """Of the bracket about a wall. What is left of it lies beyond 16 on the logit scale."""
    leak_probes: int = 32
    """Beyond each wall, before the run; and after it for each 1,000 of ESS, up to 100 times."""
    leak_depths: tuple[float, float] = (1e-2, 30.0)
    """How far beyond it they lie, in standard deviations."""

    # Periods
    probes: Limit = Limit(work=3e10, calls=200, most=3000)
    """The most coordinates that are tried. Most take two or four evaluations."""
    rungs: int = 12
    rung: float = 9.73
    """The probes go out by this factor, which is no whole number so as to keep time with none.
    A periodic density falls at every rung once in 12! times."""
    empty_rungs: int = 8
    """In a row with no density, they show a wall. Fewer may fall in a gap that each period has."""
    deep: float = 1e6
    """A fall that ends the probes early if it keeps growing. Less may be part of a long wave."""
    usual_periods: tuple[float, ...] = (6.283185307179586, 360.0)
    """With their whole fractions, they cover radians, degrees, hours and cycles."""
    scanned: int = 256
    """Points along a line, for any other period."""
    level: float = 1e-5
    """Log densities a period apart may differ by this much, through rounding."""
    rounding: float = 1e-14
    """And by what this relative error in the parameter would make, as matters for a Julian date."""

    # Angles
    directions: int = 16
    """Tried for an angle with no start. A seam through the mass would cost a second search."""
    clearance: float = 6.0
    """Standard deviations between each mode and the seam of an arc: a mass of 1e-9 lies beyond."""
    seam_depth: float = 12.0
    """The least fall in log density from each mode to that seam."""


COORDINATES = CoordinateSettings()
