"""The program and the points that go with a seed."""

import ast
import cmath
import math
from collections.abc import Callable
from fractions import Fraction
from random import Random
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from . import arithmetic, distributions
from .complex_numbers import complex_numbers
from .control_flow import control_flow
from .grammar import indented

POINTS = 8
SMOOTH_POINTS = 3  # the first ones, which are on no edge
_NAMES = {
    "np": np,
    "math": math,
    "cmath": cmath,
    "special": special,
    "stats": stats,
    "DATA": np.random.default_rng(5).normal(size=12),
    "TENTHS": np.arange(1, 13) / 10,
    "LONG": np.arange(1, 151) / 100,
    "DOSES": np.array([0.0, 0.1, 1.0, 30.0]),
    "EDGES": np.array([0.5, 1.0, 2.0, np.inf]),
}
_ROUND = [0.0, 0.0, 1.0, -1.0, 0.5, 2.0, 0.1, 0.3, -0.5, 0.7]
_LARGE = [2**31 - 1, 2**32, 3037000500, 2**53 + 1, 2**62, 2**63 - 1, -(2**63), -(10**10)]


class Kind(NamedTuple):
    write: Callable[[Random], str]
    weight: int
    compiled: float
    """The share that is run as machine code, rather than by the NumPy evaluator."""
    gradient_points: int = 0
    is_exact: bool = False
    """Whether no difference may be put down to rounding."""


KINDS = {
    "control_flow": Kind(control_flow, 1, 0.05, SMOOTH_POINTS),
    "handlers": Kind(arithmetic.handlers, 5, 0.1, SMOOTH_POINTS),
    "integers": Kind(arithmetic.integers, 3, 0.2, is_exact=True),
    "narrow": Kind(arithmetic.narrow, 2, 0.2),
    "decimals": Kind(arithmetic.decimals, 3, 1.0, is_exact=True),
    "infinities": Kind(arithmetic.infinities, 2, 0.1, SMOOTH_POINTS + 1),
    "complex": Kind(complex_numbers, 2, 0.1, SMOOTH_POINTS),
    "draws": Kind(distributions.draws, 2, 0.05),
    "families": Kind(distributions.families, 2, 0.05, SMOOTH_POINTS),
}


class Program(NamedTuple):
    kind: str
    source: str
    p: np.ndarray
    k: np.ndarray
    """A row of each for a point."""
    is_compiled: bool

    @property
    def gradient_points(self):
        """Differences can't follow a remainder by a tiny number."""
        is_sawtooth = self.kind == "handlers" and ("%" in self.source or "mod(" in self.source)
        is_extreme = any(x in self.source for x in ("400", "200", "1e308"))
        return 0 if is_sawtooth and is_extreme else KINDS[self.kind].gradient_points

    def function(self, exact_powers=False):
        tree = ast.parse(self.source)
        tree = ast.fix_missing_locations(_ExactPowers().visit(tree)) if exact_powers else tree
        exec(compile(tree, "<program>", "exec"), names := {**_NAMES, "power": _nearest_power})
        return names["f"]


@np.vectorize
def _nearest_power(x, n):
    """The C library's whole powers miss the nearest float about once in a thousand."""
    return float(Fraction(x) ** int(n)) if x and math.isfinite(x) else np.float64(x) ** n


class _ExactPowers(ast.NodeTransformer):
    def visit_BinOp(self, node):
        node = self.generic_visit(node)
        call = ast.Call(ast.Name("power", ast.Load()), [node.left, node.right], [])
        return call if isinstance(node.op, ast.Pow) else node


def program(seed, kind=None, write=None):
    random = Random(seed)
    kind = kind or random.choices(list(KINDS), [x.weight for x in KINDS.values()])[0]
    body = (write or KINDS[kind].write)(random)
    p = [[random.gauss(0, 1) for _ in range(3)] for _ in range(SMOOTH_POINTS)] + [[0.0] * 3]
    p += [random.choices(_ROUND, k=3) for _ in range(POINTS - len(p))]
    k = [[random.randint(-2, 10), random.randint(0, 10)] for _ in range(POINTS)]
    if kind == "integers":
        k[-3:] = [[random.choice(_LARGE), random.choice([*_LARGE, 3, 64])] for _ in range(3)]
    source = f"def f(rng, p, k):\n{indented(body)}"
    return Program(kind, source, np.array(p), np.array(k), random.random() < KINDS[kind].compiled)
