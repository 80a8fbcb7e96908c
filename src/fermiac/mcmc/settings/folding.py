"""The constants that decide whether ordinary chains can weigh the modes that a search found."""


class FoldingSettings:
    telling: int = 32
    """Draws in a window of warm-up. Shorter ones are made before the metric is any good."""
    crossing: float = 0.15
    """The share of the variance of being in a mode that must lie within chains: about one crossing
    in that window for every second chain."""
    promised: float = 0.05
    """A mode with this share of the mass, by the search's estimate, should have a chain in it."""


FOLDING = FoldingSettings()
