"""One call of `integrate`, `expect` or `simulate`: from its options to an estimate or an error."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from fermiac.backends.plain import Point
from fermiac.errors import InputError
from fermiac.integration.goal import Goal
from fermiac.integration.stopping import Runs
from fermiac.integration.vector_function import VectorFunction
from fermiac.model.arguments import Seed, arguments_of, seed_sequence
from fermiac.model.calling import Calling
from fermiac.model.parameters import Floats
from fermiac.model.running import Supervisor
from fermiac.results.estimate import Estimate


class Job:
    def __init__(
        self,
        goal: Goal,
        seed: Seed,
        progress: bool | None,
        args: Sequence[Any],
        kwargs: dict[str, Any] | None,
    ) -> None:
        self.goal, self.supervisor = goal, Supervisor(progress)
        self._seed, self._args, self._kwargs = seed_sequence(seed), arguments_of(args), kwargs or {}
        self.diverges = False
        """Whether the integral has been seen to diverge at a limit."""

    def answer(self, attempt: Callable[[Calling], Estimate], calling: Calling) -> Estimate:
        return self.supervisor.run(attempt, calling, must_meet_goal=self.goal.n is None)

    def runs(self) -> Runs:
        """A fresh start from the seed."""
        return Runs(self.goal, seed_sequence(self._seed), self.supervisor.progress)

    def function(
        self, f: Callable[..., Any], example: Point, calling: Calling, random: bool = False
    ) -> VectorFunction:
        first = "rng" if random else "x"
        try:
            inspect.signature(f, follow_wrapped=False).bind(first, *self._args, **self._kwargs)
        except ValueError:  # some built-in functions have no signature
            pass
        except TypeError as error:
            hint = "" if random or not callable(f) else "; several variables come as one vector x"
            raise InputError(
                f"the function is called as f({first}, *args), but: {error}{hint}"
            ) from None
        return VectorFunction(
            f, example, calling, args=self._args, kwargs=self._kwargs, random=random
        )

    def estimate(
        self, runs: Runs, function: VectorFunction, work: Callable[[], list[str]]
    ) -> Estimate:
        """From the best of the runs that the `work` makes, with the problems that it returns."""
        return self.supervisor.keeping_work(
            lambda: _estimate(runs, function, work()),
            lambda problem: _estimate(runs, function, [problem]) if runs.best else None,
        )


def _estimate(runs: Runs, function: VectorFunction, problems: list[str]) -> Estimate:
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
        compiled=function.compiled,
        compile_note=function.note,
        # With more, Student's t is within 0.5% of the normal distribution.
        degrees_of_freedom=run.degrees_of_freedom if run.degrees_of_freedom < 250 else None,
        history=[(n, shaped(value), shaped(error)) for n, value, error in runs.history],
    )
