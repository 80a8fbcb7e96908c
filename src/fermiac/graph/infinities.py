"""Where an infinity can hide inside a finite value, and what that asks of the chain rule.

`1 / (1 + exp(x))` is 0 once `exp` overflows, and so is its slope, but the chain rule multiplies
a cotangent of 0 by a partial of infinity. Only an operation that levels off can turn an infinity
into a finite value, so only the cotangents that have come back through one need any care.
"""

import functools
import math
import operator

import numpy as np

from fermiac.graph.arithmetic import SHORTCUTS, isnan, where
from fermiac.graph.nodes import ELEMENTWISE, FLOAT, Node

_NEVER_LEVEL = {
    *("log", "log1p", "log2", "log10", "logit", "gammaln", "psi", "cbrt", "_root_cubed", "_gap"),
    *("sin", "cos", "tan", "sinh", "cosh", "arcsin", "arccos", "arcsinh", "arccosh", "arctanh"),
    "hypot",
}
_RIGHT_AT_INFINITY = {
    *("divide", "exp", "exp2", "expm1", "tanh", "arctan", "erf", "erfc", "ndtr", "log_ndtr"),
    *("_expit_given", "_ramp_given", "_greater_given", "_power_of_constant"),
}
_LINEAR = {"add", "subtract", "negative", "absolute", "multiply", "view", "gather", "reduce"}


def operation(node: Node) -> str:
    """The name of what a node computes, however it rounds."""
    op = SHORTCUTS[node.op].quick if node.op in SHORTCUTS else node.op
    return op.removeprefix("strict_")


def levels_off(node: Node, position: int) -> bool:
    """Whether an elementwise node may be finite where that argument is infinite."""
    if (op := operation(node)) == "divide":
        return position == 1
    return op not in _NEVER_LEVEL and (op not in ELEMENTWISE or callable(ELEMENTWISE[op].code))


def at_the_limit(node: Node, position: int, term: Node) -> Node:
    """What a node passes back, made 0 where it has levelled off but its formula gives NaN."""
    if operation(node) in _RIGHT_AT_INFINITY or not levels_off(node, position):
        return term
    far = [abs(x).eq(math.inf) for x in node.args if x.dtype == FLOAT and not is_finite(x)]
    return where(functools.reduce(operator.or_, far) & isnan(term), 0.0, term)


def is_finite(x: Node) -> bool:
    """Whether that is known while tracing."""
    return x.dtype != FLOAT or (x.op == "const" and bool(np.isfinite(x.attrs[0]).all()))


def is_linear(node: Node) -> bool:
    """Whether it passes on a pole at the same order."""
    return operation(node) in _LINEAR and not (len(node.args) > 1 and node.args[0] is node.args[1])
