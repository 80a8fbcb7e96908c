"""The numbers that choose among the methods for finite chains, and that limit their work.

Those under "Speed" change no answer beyond rounding; `benchmarks/markov.py` times them.
"""


class Settings:
    # Accuracy

    tolerance: float = 1e-12
    """The relative error allowed in each entry of an answer: rounding, over thousands of terms."""
    negligible: float = 1e-285
    """A probability that may be given as 0. Underflow starts to cost digits at 2e-308."""
    balance_tolerance: float = 1e-10
    """Two flows this close are in detailed balance. It allows for a matrix that was computed."""
    gap_tolerance: float = 1e-4
    """Two computations of a spectral gap must agree to this, relative to it."""
    clear_gap: float = 1e-6
    """A gap of which rounding leaves nine digits. A smaller one is read from a power."""
    least_sparse_gap: float = 1e-11
    """Where no power fits in memory: rounding is then a tenth of `gap_tolerance`."""
    quick_exit: float = 1 / 16
    """LAPACK inverts a block if this much of each row leaves it: a pivot loses 4 bits at most."""

    # Limits on work, each a minute or less on one core

    most_moves: float = 2e10
    """Entries multiplied, in products of the matrix with a vector."""
    most_iterations: int = 20_000
    """Steps towards a stationary law, which stop far sooner if they make no progress."""
    most_operations: float = 5e12
    """In the matrix products of sparse elimination."""
    most_reduced_moves: int = 8_000_000
    """Held at one time in state reduction, at about 100 bytes each."""
    most_squarings: int = 1100
    """2**1100 steps outlast the least probability that a float holds."""
    most_groups: int = 1000
    """Of states, in aggregation: the chain between them is eliminated densely at each test."""
    regroupings: int = 3
    """Times that the groups are refined when iteration stalls."""
    most_eigenvalues: int = 3000
    """The largest sparse class whose eigenvalues are all computed, in cubic time."""

    # Speed

    dense_elimination: int = 600
    """A sparse chain of so few states is eliminated as a dense one."""
    dense_eigenvalues: int = 500
    """For so few states, all eigenvalues are found as quickly as one."""
    dense_reach: int = 128
    """For so few states, classes are found by squaring, with no import of SciPy."""
    dense_fit: int = 2000
    """A fitted chain of more states is sparse: a dense matrix of this many takes 32 MB."""
    dense_product: float = 0.05
    """Above this fraction of nonzeros, a dense product is quicker than a sparse one."""
    tree_degree: float = 2.2
    """With this many neighbours a state on average, state reduction goes first. A tree has 2."""
    small_diameter: int = 50
    """With every state this near, cuts are wide and mixing may be quick: iteration goes first."""
    leaf_size: int = 24
    """Nested dissection eliminates parts this small whole."""
    panels: tuple[int, int] = (32, 192)
    """The fewest and most states eliminated by one large matrix product."""
    cached: int = 2**14
    """Floats in a temporary array that stays in a core's cache. Batches are multiples of it."""


SETTINGS = Settings()
