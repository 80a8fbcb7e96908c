"""The constants of the default method for models with integers."""

from dataclasses import dataclass

from fermiac.model.budget import Limit


@dataclass(frozen=True)
class IntegerSettings:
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


INTEGERS = IntegerSettings()
