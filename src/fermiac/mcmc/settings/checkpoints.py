"""The constants of stored runs."""

from fermiac.model.budget import Limit


class CheckpointSettings:
    """A clock decides when to commit, and never what is drawn."""

    pause: float = 0.5
    """Seconds between commits: the work that a kill loses."""
    overhead: float = 0.05
    """The share of a run's time that commits may take, if the disk is slow."""
    longest_pause: float = 60.0
    """Seconds, however slow it is."""
    held: int = 1 << 21
    """Values that stay in memory, about 16 MB."""
    draws_per_ess: int = 8
    """The most that a run keeps before it thins, so diagnostics must see at least that many."""
    chunk_draws: int = 1024
    """In each file of an array, unless the draws are wide."""

    points: Limit = Limit(work=1e8, least=32, most=4096, calls=8)
    """At which the log density is recorded, to recognise the model: about 10 ms of work."""
    coordinates: int = 1 << 16
    """Of all those points together."""
    rounding: float = 1e-12
    """Relative. Changing one of a million observations by a thousandth is 1,000 times as much."""
    gross: float = 1e-6
    """Relative: the accuracy to which compiled code is checked against the user's function."""
    no_mass: float = 20.0
    """Below the highest log density."""
    in_tails: float = 0.02
    """Of that fall, by which values may differ there: a last digit of p is much of log(1 - p)."""


CHECKPOINTS = CheckpointSettings()
