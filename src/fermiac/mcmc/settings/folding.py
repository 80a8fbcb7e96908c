"""The constants that decide whether ordinary chains can weigh the modes that a search found."""


class FoldingSettings:
    telling: int = 32
    """Draws in a window of warm-up. Shorter ones are made before the metric is any good."""
    wandering: int = 130
    """The same, for components that overlap to show how far each goes. After 32, a mixture of five
    takes up to twice the gradients."""
    crossing: float = 0.15
    """The share of the variance of being in a mode that must lie within chains: about one crossing
    in that window for every second chain."""
    promised: float = 0.05
    """A mode with this share of the mass, by the search's estimate, should have a chain in it."""
    narrower: float = 2.5
    """A component that is so much narrower than the others, in any parameter, keeps its label.
    Holding the broad ones too would bar the ways by which they exchange their roles."""


FOLDING = FoldingSettings()
