"""The function that a user gives a sampler, evaluated on arrays of points."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.backends.plain import describe
from fermiac.errors import InputError
from fermiac.model.budget import Budget
from fermiac.model.calling import Calling, checked
from fermiac.model.function import Function
from fermiac.model.pointwise import Floats
from fermiac.model.returns import one_number
from fermiac.tracing.tracer import Array
from fermiac.variates.sampler import Sampler, without_caches

_SCIPY_COST = 2000.0  # of one entry, when SciPy's own distribution is called on an array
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
        self._is_trusted = False
        self.compiled, self.note = self._user.compiled, self._user.note

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    @functools.cached_property
    def _user(self) -> Function:
        def wrapped(calling: Calling) -> Function:
            pick = functools.partial(one_number, what=self.kind, kinds="biuf")
            return Function(
                self.function, (self._example,), calling, pick=pick, returns=0.0, lazy=True
            )

        function = wrapped(self._calling)
        if not function.compiled and self._takes_arrays:
            return wrapped(Calling(compile=False, note=function.note, vectorized=True))
        if function.compiled:
            function.witnesses.is_closed = self._is_trusted
        return function

    @property
    def _takes_arrays(self) -> bool:
        """Known only of SciPy's own distributions."""
        owner = type(getattr(self.function, "__self__", None))
        frozen = getattr(getattr(self.function, "__self__", None), "dist", None)
        home = (owner if frozen is None else type(frozen)).__module__
        return home.startswith("scipy.stats._") and not np.shape(self._example)

    @property
    def budget(self) -> Budget:
        return Budget(_SCIPY_COST) if self._user.calling.vectorized else self._user.budget

    def trust(self) -> None:
        """Checks end with the set-up, since what the function captured may change afterwards."""
        self._is_trusted = True
        if self.compiled:
            self._user.witnesses.is_closed = True

    def traced(self, x: Array) -> Array:
        return self._user((x,))

    def __call__(self, points: Any) -> Floats:
        try:
            values: Floats = self._user.batch((points,))
        except Exception as error:
            if hasattr(error, "__notes__"):
                error.add_note("If it isn't defined there, give support=.")
            raise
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
        if self.compiled and len(points) and not self._is_trusted:
            some = points[:: -(-len(points) // _CHECKED_POINTS)]
            self._user.check((some,), self(some), atol=1e-9 if self.kind == "logpdf" else 1e-300)

    def raise_if_failing(self, points: Any) -> None:
        """At points that matter, an exception of the function's own is no mere edge of its mass."""
        if self.compiled and self._user.witnesses.failed and len(points):
            for point in points[np.isnan(self(points))][:_CHECKED_POINTS]:
                self.call_once(point)

    def call_once(self, point: Any) -> None:
        """Let the function's own exception be heard: compiled code gives NaN for it."""
        self._user.explain((np.asarray(point),))


class FormulaSampler(Sampler):
    _formula: Formula

    def _start(self, set_up: Callable[[Calling], None], compile: bool) -> None:
        """`set_up` assigns the formula. It runs again if the compiled function proves wrong."""
        checked(set_up, Calling(bool(compile)))
        self._formula.trust()

    @property
    def compiled(self) -> bool:
        return self._formula.compiled

    @property
    def compile_note(self) -> str:
        """Why the function runs uncompiled; empty if it is compiled."""
        return self._formula.note

    def _origin(self) -> dict[str, str]:
        note = {"note": self.compile_note} if self.compile_note else {}
        return {"from": self._formula.kind + ", compiled" * self.compiled, **note}
