"""The constants of Gibbs sweeps, of their updates, and of the tests of a user's own."""

from fermiac.model.budget import Limit


class GibbsSettings:
    # Along one coordinate
    jump_rate: float = 0.4
    """At which a coordinate's usual jump follows its last one, during warm-up."""
    bracket: float = 6.0
    near_grid: float = 8.0
    """The least widths of a slice's bracket and of a grid about the point, in usual jumps."""
    most_shrinks: int = 300
    """Enough to shrink a bracket by 1e-60."""
    enumeration: Limit = Limit(work=3e6, calls=20, least=48, most=2048)
    """The values of an integer that one update weighs. A longer range gets a lattice of `least`."""

    # Reading the density's terms. Past these, tracing would cost more than sampling saves.
    most_apart: int = 12
    """Parameters that each get code of their own."""
    most_terms: int = 4096
    """A value that is added to itself doubles them."""
    most_read: int = 32
    """Coordinates that one entry of a term may depend on."""
    most_entries: int = 20_000_000
    """In a loop that is written as arrays, or in a table of what entries depend on."""

    # The recorded path
    longest_path: int = 10_000
    path_entries: int = 2**18
    """For each chain: 2 MB."""

    # The test of a conditional against the density
    test_draws: Limit = Limit(work=2e7, calls=200, least=200, most=4096)
    """At each of four states. They show a shift of a half to a fifth of a standard deviation."""
    test_limit: float = 7.0
    """Standard errors: a false alarm has a probability under 5e-11 for each statistic."""
    precise: float = 1e10
    """The size of a log density beyond which its rounding would show in the test."""

    # The search for mass that an independence proposal misses
    search_walks: Limit = Limit(calls=256, most=4096)
    unreached: float = 1e4
    """Times the usual ratio of the density to the proposal's. Few runs would ever go there."""
    missable: float = 0.005
    """Of the mass: a third of the standard error of a median's share at an ESS of 1,000."""

    # The default for models with integers
    joint_dimensions: int = 32
    """Beyond it, a jump of all coordinates together is hardly ever accepted."""
    jumps: Limit = Limit(calls=3, most=16)
    """Tried after each sweep. With m modes, about one in 2m leads to another."""
    archive: int = 128
    """The past points whose differences are the jumps."""
    anchors: int = 16
    """Those of them that the pilot chains found, which are never replaced."""
    pilots: Limit = Limit(work=2e6, calls=32, least=32, most=128)
    """The number of pilot chains. Without them, a choice of two models is always wrong."""
    pilot_sweeps: Limit = Limit(calls=8, most=24)
    sweep: int = 32
    """A guess at the evaluations of a pilot's first sweep, for a run with a limit on them."""


GIBBS = GibbsSettings()
