"""Runs a program both ways, and says how the two compare."""

import contextlib
import warnings
from typing import NamedTuple

import numpy as np

from fermiac.backends.agreement import Replay
from fermiac.backends.evaluator import evaluate
from fermiac.backends.runner import Runner
from fermiac.graph.arrays import reduce
from fermiac.graph.gradient import NotDifferentiableError, value_and_gradient
from fermiac.graph.nodes import FLOAT, INT, UINT, placeholder
from fermiac.graph.program import freeze, seal
from fermiac.graph.squares import compress_squares
from fermiac.tracing.python import interpret_with_events
from fermiac.tracing.random import Generator, streams
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of

from .programs import KINDS, POINTS

FAULTS = ("value", "exception", "gradient", "nan_gradient")
_STATES = streams(np.random.SeedSequence(1), POINTS)
_STEP = np.array([0.9, -0.6, 0.7]) * 1e-6
_NUDGE = np.array([1.0, -0.7, 0.4]) * 1e-14


class Outcome(NamedTuple):
    """The worst that any point showed.

    That is one of `FAULTS`, or "same", or a difference that isn't silent: "refused" to compile,
    "inexact" by the status, or "sensitive", where Python's own result turns on its last digits.
    "library_power" is a silent one: the last digit of a whole power decides, and the C library's
    is not the nearest.
    """

    name: str
    detail: str = ""


def compare(program):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        function = program.function()
        try:
            failures, results = _compiled(program, function)
        except UntraceableError as error:
            return Outcome("refused", str(error))
        worst = Outcome("same")
        for i, (value, status, *slope) in enumerate(zip(*results, strict=True)):
            failure = failures[status - 1] if status else None
            outcome = _at_point(program, function, i, value, failure, slope)
            if outcome.name in FAULTS:
                point = f"p={program.p[i].tolist()}, k={program.k[i].tolist()}"
                return outcome._replace(detail=f"{outcome.detail} at {point}")
            worst = worst if outcome.name == "same" else outcome
        return worst


def _compiled(program, function):
    """The ways to fail, and for each point the value, the status and perhaps the gradient."""
    inputs = [
        placeholder((3,)),
        placeholder((2,), INT),
        placeholder((), UINT),
        placeholder((), UINT),
    ]
    p, k, *state = map(Tracer, inputs)
    result = interpret_with_events(function, Generator(*state), p, k)
    value, status = compress_squares([node_of(result.value), result.status])
    graph, data = freeze(inputs, [value, status])
    if program.gradient_points and value.dtype == FLOAT:
        with contextlib.suppress(NotDifferentiableError):
            summed, summed_data = freeze(inputs, [reduce("sum", value), value, status])
            slots = [placeholder(*type) for type in summed.inputs]
            outputs, gradient = value_and_gradient(summed, slots, [0])
            graph, data = seal(slots, outputs[1:] + gradient, arrays_too=True)[0], summed_data
    args = [program.p, program.k, *_STATES]
    if program.is_compiled:
        results = Runner(graph, [False] * 4 + [True] * len(data), data=data)(POINTS, args)
    else:
        results = evaluate(graph, [*args, *(x[None] for x in data)])
    return result.failures, [np.broadcast_to(x, (POINTS, *x.shape[1:])) for x in results]


def _at_point(program, function, i, value, failure, slope):
    def python(p, function=function):
        is_replayed = program.kind == "draws"
        rng = Replay(set(), *(x[i] for x in _STATES)) if is_replayed else _NUMPY
        try:
            return function(rng, p.copy(), program.k[i].copy())
        except Exception as error:
            return error

    if failure and failure.kind != "raise":
        return Outcome("inexact")
    p, kind, got = program.p[i], KINDS[program.kind], failure.error if failure else value
    expected = python(p)
    if not _agree(got, expected, program.kind == "families"):
        if program.kind == "decimals" and _agree(got, python(p, program.function(True))):
            return Outcome("library_power")
        nearby = [python(p + side * _NUDGE * (abs(p) + 0.01)) for side in (-1, 1)]
        rounds_otherwise = program.is_compiled or program.kind == "families"
        if rounds_otherwise and not kind.is_exact and not all(_agree(x, expected) for x in nearby):
            return Outcome("sensitive")
        raises = isinstance(got, Exception) or isinstance(expected, Exception)
        return Outcome("exception" if raises else "value", f"{got!r}, not {expected!r},")
    if slope and i < program.gradient_points and not failure:
        return _gradient_at(python, p, expected, slope[0])
    return Outcome("same")


_NUMPY = np.random.default_rng(0)


def _agree(got, expected, has_far_tails=False):
    if isinstance(got, Exception) or isinstance(expected, Exception):
        return type(got) is type(expected)
    if isinstance(expected, complex):
        return isinstance(got, complex)
    if isinstance(expected, int | np.integer) and np.asarray(got).dtype.kind != "f":
        return int(got) == int(expected)
    if isinstance(expected, int) and abs(expected) > 1e308:
        return False
    got, expected = np.asarray(got, complex), np.asarray(expected, complex)
    same = (abs(got - expected) <= 1e-12 + 1e-8 * abs(expected)) & np.isfinite(expected)
    same |= (got == expected) | (np.isnan(got) & np.isnan(expected))
    if has_far_tails:  # SciPy takes the logarithm of some after they have lost their digits
        same |= (got.real < -18) & (expected.real < -18) & np.isfinite(got)
    return got.shape == expected.shape and bool(same.all())


def _gradient_at(python, p, value, slope):
    """Along one direction, if differences of two sizes show that the function is smooth there."""
    results = [python(p + side * _STEP) for side in (-2, -1, 1, 2)]
    if any(isinstance(x, Exception | complex) for x in results):
        return Outcome("same")
    heights = [np.sum(x, dtype=float) for x in (*results[:2], value, *results[2:])]
    rises = np.diff(heights)
    rise, noise = rises[1:3].mean(), 1e-12 * (abs(heights[2]) + 1)
    # A steeper function may be a staircase.
    if not (abs(rises) < 1).all() or np.ptp(rises) > 1e-3 * abs(rise) + 20 * noise:
        return Outcome("same")
    if not np.isfinite(slope).all():
        return Outcome("nan_gradient", f"{slope}")
    if abs(slope @ _STEP - rise) > 1e-3 * abs(rise) + 20 * noise:
        return Outcome("gradient", f"{slope @ _STEP}, not {rise},")
    return Outcome("same")
