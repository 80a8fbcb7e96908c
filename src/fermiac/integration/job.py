"""One call of `integrate`, `expect` or `simulate`: from its options to an estimate or an error."""

from __future__ import annotations

import contextlib
import inspect
import math
import numbers
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fermiac.backends.placement import off_the_gpu
from fermiac.backends.plain import Point, describe, take
from fermiac.backends.user_function import Calling, MismatchError, checked
from fermiac.errors import ConvergenceError, ConvergenceWarning, InputError
from fermiac.integration.choice import best_estimator
from fermiac.integration.estimators import Estimators
from fermiac.integration.goal import Estimator, Goal, Runs
from fermiac.integration.integrand import Function, Integrand, cost_of
from fermiac.integration.rules import Independent, NotFiniteError
from fermiac.integration.search import PilotSearch, pilot_search
from fermiac.integration.splitting import parts_of, summed
from fermiac.model.arguments import Seed, seed_sequence, whole_number
from fermiac.model.parameters import Floats
from fermiac.model.pointwise import one_per_lane
from fermiac.model.progress import Progress
from fermiac.results.estimate import Estimate
from fermiac.tracing.distribution import Distribution
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

_MOST_POINTS = 10**15
_BRIEFLY = Goal(1024, 1e-3, None, None)  # for the parts that are left after an interrupt


def goal_of(n: Any, rtol: Any, atol: Any, most: Any) -> Goal:
    if not (isinstance(rtol, numbers.Real) and 0 <= float(rtol) < np.inf):
        raise InputError(f"rtol must be a number of 0 or more, such as 1e-3, not {rtol!r}")
    if not (atol is None or (isinstance(atol, numbers.Real) and 0 <= float(atol) < np.inf)):
        raise InputError(f"atol must be a number of 0 or more, not {atol!r}")
    if n is None and not atol and float(rtol) < 1e-14:
        raise InputError(f"rtol={rtol!r} is below a float's precision; raise it, or give atol or n")
    return Goal(
        None if n is None else whole_number("n", n, 2, _MOST_POINTS),
        1e-3 if n is not None else float(rtol),
        None if atol is None or n is not None else float(atol),
        None if most is None else whole_number("max_evaluations", most, 16, _MOST_POINTS),
    )


def arguments_of(args: Any) -> tuple[Any, ...]:
    if not isinstance(args, tuple | list):
        raise InputError(f"args must be a tuple, as in args=(data,), not {type(args).__name__}")
    return tuple(args)


@dataclass
class Job:
    goal: Goal
    seed: Seed
    show_progress: bool | None
    args: Sequence[Any]
    kwargs: dict[str, Any] | None
    interrupted: bool = False
    diverges: bool = False
    _seed: np.random.SeedSequence = field(init=False)

    def __post_init__(self) -> None:
        self._seed, self.args = seed_sequence(self.seed), arguments_of(self.args)
        self._progress = Progress(self.show_progress)

    def answer(self, attempt: Callable[[Calling], Estimate], calling: Calling) -> Estimate:
        with self._progress:
            result = checked(attempt, calling)
        if result.problems and self.goal.n is None and not self.interrupted:
            raise ConvergenceError(
                " ".join(result.problems) + " The estimate so far is in this error's .result.",
                result,
            )
        if result.problems:
            warnings.warn(" ".join(result.problems), ConvergenceWarning, stacklevel=3)
        return result

    def function(
        self, f: Callable[..., Any], example: Point, calling: Calling, random: bool = False
    ) -> Function:
        first = "rng" if random else "x"
        try:
            inspect.signature(f, follow_wrapped=False).bind(first, *self.args, **self.kwargs or {})
        except ValueError:  # some built-in functions have no signature
            pass
        except TypeError as error:
            hint = "" if random or not callable(f) else "; several variables come as one vector x"
            raise InputError(
                f"the function is called as f({first}, *args), but: {error}{hint}"
            ) from None
        return Function(f, example, calling, self.args, self.kwargs, random)

    def over_box(
        self,
        integrand: Integrand,
        method: str,
        proposal: Distribution | None = None,
        hints: Floats | None = None,
    ) -> Estimate:
        runs = Runs(self.goal, seed_sequence(self._seed), self._progress)
        found = _searched(integrand, runs, hints)
        boxes = [] if proposal or found.boundaries.diverges_at else parts_of(found)
        if len(boxes) <= 1 or (self.goal.n or math.inf) < 2 * len(boxes):
            return self._over_part(found, runs, method, proposal)
        parts = [_searched(integrand.over(box), runs, hints) for box in boxes]
        parts = [part for part in parts if part.modes] or [found]
        estimate = self._over_parts(parts, runs, method)
        estimate.evaluations += 0 if self.goal.n else integrand.evaluations
        return estimate

    def _over_parts(self, parts: list[PilotSearch], runs: Runs, method: str) -> Estimate:
        def each(goal: Goal) -> Iterator[Estimate]:
            for i, part in enumerate(parts):
                own = _BRIEFLY if self.interrupted else goal.shared(i, len(parts))
                yield self._over_part(part, runs.branch(own), method)

        whole = summed(estimates := list(each(self.goal)))
        magnitude = np.abs([estimate.value for estimate in estimates]).sum(axis=0)
        allowed = self.goal.allowed(whole.value, magnitude, is_slow=not whole.compiled)
        if self.goal.n or whole.problems or np.all(whole.error <= allowed):
            return whole
        # The parts cancel, so each needs more than the goal's own digits.
        return summed(list(each(replace(self.goal, rtol=0, atol=0.7 * np.ravel(allowed)))))

    def _over_part(
        self, found: PilotSearch, runs: Runs, method: str, proposal: Distribution | None = None
    ) -> Estimate:
        integrand = found.integrand
        self.diverges |= bool(found.boundaries.diverges_at)

        def problems_of(estimator: Estimator) -> list[str]:
            found_first = _boundary_problems(found, estimator, runs)
            runs.finish(
                estimator,
                bool(found_first) or not (found.modes or runs.pilot(estimator).hits.any()),
            )
            assert runs.best is not None
            integrand.check(runs.best[1].extremes(2))
            return found_first or runs.problems(
                lambda x: _near(integrand.arguments(x)), found.place
            )

        def work() -> list[str]:
            estimators = Estimators(found, runs)
            if proposal or method != "auto":
                return problems_of(
                    estimators.under(proposal) if proposal else estimators.named(method)
                )
            if found.boundaries.diverges_at or not found.complete or not estimators.modes:
                return problems_of(estimators.qmc())
            problems = problems_of(estimator := best_estimator(estimators))
            # Trouble that a pilot didn't show may be one that the mixture is free of.
            if (
                problems
                and runs.goal.n is None
                and estimator.rule.name != "mixture"
                and not runs.shortfall
            ):
                return problems_of(estimators.mixture)
            return problems

        try:
            estimate = self._estimate(runs, integrand.function, work)
        except NotFiniteError as fault:
            if np.isfinite(integrand.batch(fault.point[None])).all():
                raise InputError(
                    f"the integral overflows a float{_near(integrand.arguments(fault.point))}; "
                    "scale the function down"
                ) from None
            integrand.refuse(fault.point)
        estimate.notes += found.boundaries.notes
        if self.goal.n is None:
            estimate.evaluations += integrand.evaluations
        estimate.compiled = integrand.function.user.compiled
        return estimate

    def over_trials(
        self, function: Function, draw: Callable[[Generator], Array] | None
    ) -> Estimate:
        """The mean of the function at draws, or else of the function of the generator itself."""

        def trial(rng: Generator, _: Any = None) -> tuple[Array, Array]:
            if draw is None:
                return np.zeros(()), function((), rng)
            x = draw(rng)
            return x, function((x,))

        def point(x: Any) -> Point:
            return (np.asarray(x)[()],) if draw else ()

        runs = Runs(self.goal, seed_sequence(self._seed), self._progress)
        cost = cost_of(lambda *state: trial(Generator(*state)), np.uint64(0), np.uint64(1))[0]
        rule = Independent("mean", trial, None, cost + 5 * function.size, function.size)
        if draw is None:
            function.user.check(())
        else:
            function.user.check((one_per_lane(draw)(4, runs.seed()),))

        def work() -> list[str]:
            runs.finish(Estimator(rule))
            assert runs.best is not None
            if draw is not None:
                function.user.check((runs.best[1].extremes(2),))
            return runs.problems(lambda x: _near((x[None],)) if draw else "", str)

        try:
            return self._estimate(runs, function, work)
        except NotFiniteError as fault:
            function.refuse(point(fault.point), fault.value)

    def _estimate(self, runs: Runs, function: Function, work: Callable[[], list[str]]) -> Estimate:
        try:
            return _report(runs, function, work())
        except KeyboardInterrupt:
            if runs.best is None:
                raise
            self.interrupted = True
            return _report(runs, function, ["The run was interrupted before it was checked."])
        except (MismatchError, NotFiniteError):
            raise
        except Exception as error:
            with contextlib.suppress(AttributeError):
                problems = [f"The run was ended by {error!r}."]
                error.result = runs.best and _report(runs, function, problems)  # type: ignore[attr-defined]
            raise


def _searched(integrand: Integrand, runs: Runs, hints: Floats | None) -> PilotSearch:
    with off_the_gpu():
        inside = None if hints is None else np.clip(hints, *integrand.limits)
        return pilot_search(integrand, runs.seed(), runs.goal.n, inside)


def _near(points: Point) -> str:
    return f", near {describe(take(points, 0))}"


def _boundary_problems(found: PilotSearch, estimator: Estimator, runs: Runs) -> list[str]:
    boundaries = found.boundaries
    if boundaries.diverges_at:
        return [
            f"The integral diverges {boundaries.diverges_at}: the function's absolute value has no "
            "finite integral there."
        ]
    if estimator.lost > 1e-15 and runs.is_out_of_reach(estimator):
        if estimator.lost > boundaries.lost:
            return [
                "The integral may diverge in a corner of the limits: it is still growing where a "
                "float can no longer follow it."
            ]
        return [
            f"About {boundaries.lost:.1g} of the integral lies out of a float's reach, "
            f"{boundaries.lost_at}. Change variables so that a singular limit is at 0, or the tail "
            "falls faster."
        ]
    return []


def _report(runs: Runs, function: Function, problems: list[str]) -> Estimate:
    assert runs.best is not None
    (estimator, run), shape = runs.best, function.shape

    def shaped(x: Floats) -> Any:
        return x.reshape(shape) if shape else float(x[0])

    notes = []
    if run.hits.any() and (never := int((run.hits == 0).sum())):
        notes.append(f"{never} of the values had no hits: 0 at all {run.points:,} points.")
    return Estimate(
        shaped(run.value),
        shaped(estimator.error(run)),
        evaluations=run.points + run.spare if runs.goal.n else runs.evaluations,
        method=estimator.rule.name,
        problems=problems,
        notes=notes,
        compiled=function.user.compiled,
        compile_note=function.user.note,
        degrees_of_freedom=run.degrees_of_freedom if run.degrees_of_freedom < 250 else None,
        history=[(n, shaped(value), shaped(error)) for n, value, error in runs.history],
    )
