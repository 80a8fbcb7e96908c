"""A user's code that draws: a proposal or a conditional, which takes `rng` and what it names."""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fermiac.backends.kernel import Streams
from fermiac.errors import InputError
from fermiac.model.function import Function
from fermiac.model.parameters import Parameter
from fermiac.model.returns import numbers
from fermiac.model.target import Target
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

_Argument = inspect.Parameter


class Drawing:
    """It is checked, and counts as compiled or not, together with the target's own function."""

    def __init__(
        self,
        target: Target,
        function: Callable[..., Any],
        what: str,
        pick: Callable[[Any], Any],
        returns: Any,
    ) -> None:
        space = target.space
        self._names, data = _arguments(target, function, what)
        self.reads = list(self._names.values())
        """The parameters that it takes."""
        self._function = Function(
            function,
            self._point(space.natural(np.zeros(space.dimension))[0]),
            replace(target.function.calling, vectorized=False, executor=None),
            kwargs=data,
            random=True,
            pick=pick,
            returns=returns,
        )
        target.helpers.append((self._function, self._point))
        if note := self._function.note:
            target.uncompiled_helper = note.replace("The function", what[0].upper() + what[1:], 1)

    def __call__(self, rng: Generator, values: dict[str, Array]) -> Any:
        """Traced: a draw, given the values of all the parameters."""
        return self._function(self._point(values), rng)

    def batch(self, values: dict[str, Array], streams: Streams) -> Any:
        """Draws for values with a leading axis, from outside any kernel."""
        return self._function.batch(self._point(values), streams)

    def _point(self, values: dict[str, Any]) -> dict[str, Any]:
        return {argument: values[name] for argument, name in self._names.items()}


def _arguments(
    target: Target, function: Callable[..., Any], what: str
) -> tuple[dict[str, str], dict[str, Any]]:
    """The parameter that each argument stands for, and the data that the others get."""
    parameters, plain = target.space.parameters, target.function.plain
    signature = inspect.signature(function)
    order, arguments = list(signature.parameters), list(signature.parameters.values())[1:]
    if not order or order[0] in parameters or "rng" in order[1:]:
        raise InputError(
            f"{what} must take rng first, and then parameters by name, not {signature}"
        )
    names = {a.name: a.name for a in arguments if a.name in parameters}
    if any(a.kind is _Argument.VAR_KEYWORD for a in arguments):
        names = {name: name for name in parameters}
    known = dict(plain.kwargs)
    with contextlib.suppress(TypeError, ValueError):  # logp may have no signature
        positional, named = plain.arguments(target.function.example)
        known |= inspect.signature(plain.function).bind(*positional, **named).arguments
    others = [a for a in arguments if a.name not in names and "VAR" not in a.kind.name]
    if not (target.space.named or names) and others:
        names = {others.pop(0).name: "x"}
    data = {a.name: known[a.name] for a in others if a.name in known}
    missing = [a.name for a in others if a.name not in known and a.default is _Argument.empty]
    if missing and (target.has_density or len(missing) != len(plain.args)):
        raise InputError(
            f"{what} takes {missing[0]}, which is none of the parameters "
            f"({', '.join(parameters)}) and no argument of logp; data may be named in kwargs="
        )
    return names, data | dict(zip(missing, plain.args, strict=False))


def values_by_name(result: Any, parameters: Mapping[str, Parameter], what: str) -> dict[str, Array]:
    """From a dict, from a value for each parameter in order, or from one vector of all entries."""
    if type(result) is float and math.isnan(result):  # as from a domain error in `math`
        return {name: np.full(p.shape, np.nan) for name, p in parameters.items()}
    sizes = [math.prod(p.shape) for p in parameters.values()]
    if isinstance(result, Mapping):
        parts = [result[name] for name in parameters] if set(result) == set(parameters) else []
    elif len(parameters) == 1:
        parts = [result]
    elif isinstance(result, tuple | list):
        parts = list(result)
    elif (value := numbers(result, what)).shape == (sum(sizes),):
        ends = np.cumsum(sizes).tolist()
        cuts = zip(ends, sizes, parameters.values(), strict=True)
        parts = [value[end - size : end].reshape(p.shape) for end, size, p in cuts]
    else:
        parts = list(value) if value.shape else []
    if len(parts) != len(parameters):
        raise InputError(f"{what} must return a value for each of {', '.join(parameters)}")
    values = {}
    for (name, parameter), part in zip(parameters.items(), parts, strict=True):
        value = numbers(part, what)
        if [n for n in value.shape if n != 1] != [n for n in parameter.shape if n != 1]:
            raise InputError(
                f"{what} returns the shape {value.shape} for {name}, which has the shape "
                f"{parameter.shape}; is a size= missing?"
            )
        values[name] = value.reshape(parameter.shape)
    return values
