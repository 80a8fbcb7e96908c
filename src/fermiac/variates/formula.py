"""The function that a user gives a sampler, evaluated on arrays of points."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.backends.plain import describe, is_out_of_domain
from fermiac.backends.suppress import suppressed_warnings
from fermiac.backends.user_function import Calling, UserFunction, checked
from fermiac.errors import InputError
from fermiac.graph.control import Opaque, call_opaque
from fermiac.graph.nodes import FLOAT, Type
from fermiac.model.pointwise import Floats, Pointwise
from fermiac.tracing.tracer import Array, Tracer, is_traced, node_of
from fermiac.variates.sampler import Sampler, without_caches

_CHECKED_POINTS = 8
_NEGATIVE_ROUNDING = 1e-12  # of the greatest value


class Formula:
    """`kind` is the keyword it came under: "pdf", "logpdf", "cdf" or "ppf"."""

    def __init__(
        self, kind: str, function: Callable[..., Any], calling: Calling, example: Any = 0.5
    ) -> None:
        self.kind, self.function = kind, function
        self._calling, self._example = calling, example
        self._greatest = 0.0
        self.trusted = False
        """Checks end with the set-up, since what the function captured may change afterwards."""
        self.compiled, self.note = self._user.compiled, self._user.note
        self.quick = self.compiled or self._takes_arrays
        """Whether it is cheap to evaluate at very many points."""

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    @functools.cached_property
    def _user(self) -> UserFunction:
        return UserFunction(
            self.function, (self._example,), self._calling, pick=self._number, returns=0.0
        )

    @functools.cached_property
    def _pointwise(self) -> Pointwise:
        return Pointwise(self.traced, self._example)

    @property
    def _takes_arrays(self) -> bool:
        """Known only of SciPy's own distributions."""
        owner = type(getattr(self.function, "__self__", None))
        frozen = getattr(getattr(self.function, "__self__", None), "dist", None)
        home = (owner if frozen is None else type(frozen)).__module__
        return home.startswith("scipy.stats._") and not np.shape(self._example)

    def traced(self, x: Array) -> Array:
        if self._user.compiled:
            return self._user((x,))
        opaque = Opaque(lambda points: [self._called(points)], (Type((), FLOAT),))
        return Tracer(call_opaque(opaque, [node_of(x)])[0])

    def __call__(self, points: Any) -> Floats:
        values: Floats = self._pointwise(points) if self.compiled else self._called(points)
        return values

    def logs(self, points: Any) -> Floats:
        """Of a density. NaN means "not here", and so becomes -inf."""
        values = self(points)
        if self.kind == "pdf":
            self.refuse_negative(points, values)
        return np.asarray(self.as_logs(values))

    def as_logs(self, values: Array) -> Any:
        with np.errstate(all="ignore"):
            logs = np.log(values) if self.kind == "pdf" else values
            return np.where(logs > -np.inf, logs, -np.inf)

    def refuse_negative(self, points: Any, values: Floats) -> None:
        """Rounding may explain a negative value that is tiny beside the greatest seen so far."""
        self._greatest = np.max(values, where=values < np.inf, initial=self._greatest)
        wrong = np.flatnonzero(values < -_NEGATIVE_ROUNDING * self._greatest)
        if len(wrong):
            i = wrong[np.argmin(abs(abs(points[wrong]) - 1).reshape(len(wrong), -1).max(1))]
            self.check(points[i : i + 1])
            raise InputError(
                f"pdf is negative ({values[i]:.6g}) at {describe((points[i],))}. Give support= if "
                "the formula holds only on an interval, or pass it as logpdf= if it is a logarithm"
            )

    def check(self, points: Any) -> None:
        """Raise MismatchError unless the user's own function agrees, at some of these points."""
        if self.compiled and len(points) and not self.trusted:
            some = points[:: -(-len(points) // _CHECKED_POINTS)]
            self._user.check((some,), self(some), atol=1e-9 if self.kind == "logpdf" else 1e-300)

    def call_once(self, point: Any) -> None:
        """Let the function's own exception be heard: compiled code gives NaN for it."""
        self._called(np.array([point]))

    def _called(self, points: Any) -> Floats:
        # Searches reach wild points on purpose.
        with suppressed_warnings():
            if self._takes_arrays:
                with contextlib.suppress(OverflowError):  # at some point that is then found
                    return np.asarray(self.function(points), float).reshape(len(points))
                if len(points) > 1:
                    return np.concatenate([self._called(x) for x in np.array_split(points, 2)])
            return np.fromiter(map(self._at, np.array(points)), float, len(points))

    def _at(self, point: Any) -> Any:
        try:
            value = self.function(point)
        except Exception as error:
            if is_out_of_domain(error) or isinstance(error, ZeroDivisionError):
                return np.nan
            error.add_note(
                f"The function was called at {describe((point,))}. If it isn't defined there, "
                "give support=."
            )
            raise
        return value if isinstance(value, float) else self._number(value)

    def _number(self, result: Any) -> Array:
        value = Tracer(node_of(result)) if is_traced(result) else np.asarray(result)
        if value.dtype.kind == "O" and hasattr(result, "__float__"):
            return float(result)
        if value.dtype.kind not in "biuf":
            hint = "; is a return missing?" if result is None else ""
            raise InputError(f"{self.kind} must return a real number, not {result!r}{hint}")
        if value.size != 1:
            raise InputError(
                f"{self.kind} must return one number for one point, not an array of shape "
                f"{value.shape}; is a sum or product missing?"
            )
        return value.reshape(()).astype(float)


class FormulaSampler(Sampler):
    _formula: Formula

    def _start(self, set_up: Callable[[Calling], None], compile: bool) -> None:
        """`set_up` assigns the formula. It runs again if the compiled function proves wrong."""
        checked(set_up, Calling(bool(compile)))
        self._formula.trusted = True

    @property
    def compiled(self) -> bool:
        return self._formula.compiled

    @property
    def compile_note(self) -> str:
        """Why the function is called as it is; empty if it is compiled."""
        return self._formula.note

    def _origin(self) -> dict[str, str]:
        note = {"note": self.compile_note} if self.compile_note else {}
        return {"from": self._formula.kind + ", compiled" * self.compiled, **note}
