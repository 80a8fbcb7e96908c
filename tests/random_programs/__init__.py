"""Small random programs, each compared with plain Python in value, exception and gradient.

`compare(program(seed))` gives the outcome for one seed. A program is the body of
`f(rng, p, k)`, where `p` is three floats and `k` is two integers.
"""

from .comparison import FAULTS, Outcome, compare
from .programs import KINDS, Program, program

__all__ = ["FAULTS", "KINDS", "Outcome", "Program", "compare", "program"]
