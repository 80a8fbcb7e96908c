"""`fermiac integrate`."""

from argparse import Namespace
from typing import Any

from fermiac.cli.answer import Answer, attributes, given
from fermiac.cli.formula import Formula, number
from fermiac.errors import InputError
from fermiac.results.display import remarks, rounded
from fermiac.results.estimate import Estimate


def answer(options: Namespace) -> Answer:
    formula = Formula(options.formula)
    ends = [number(text) for text in options.limits]
    if len(ends) % 2:
        raise InputError(f"limits come in pairs, LOWER UPPER for each variable; got {len(ends)}")
    limits = list(zip(ends[::2], ends[1::2], strict=True))
    names = _variables(formula, len(limits), options.vars)
    function = formula.function(names)

    from fermiac.integration.integrate import integrate

    settings = given(options, "method", "rtol", "atol", "n", "max_evaluations", "seed")
    estimate = integrate(function, limits if len(limits) > 1 else limits[0], **settings)
    value, error, *interval = (
        rounded(x, estimate.error) if estimate.error else f"{x:.15g}"
        for x in (estimate.value, estimate.error, *estimate.interval())
    )
    box = (f"{name} from {a:.10g} to {b:.10g}" for name, (a, b) in zip(names, limits, strict=True))
    calls = f"{estimate.evaluations:,} evaluation{'s' * (estimate.evaluations != 1)}"
    lines = [
        f"{value} ± {error}",
        f"95% interval {interval[0]} to {interval[1]}, for {', '.join(box)}",
        ", ".join(filter(None, [estimate.method, calls])),
        *remarks(estimate.notes, estimate.problems),
    ]
    facts = facts_of(estimate) | {"variables": names}
    return Answer("\n".join(lines), facts, lambda kind: estimate.plot(kind))


def facts_of(estimate: Estimate) -> dict[str, Any]:
    names = ("evaluations", "method", "problems", "notes", "compiled", "compile_note")
    figures = {"value": estimate.value, "error": estimate.error, "interval": estimate.interval()}
    return figures | attributes(estimate, *names)


def _variables(formula: Formula, count: int, listed: str | None) -> list[str]:
    """In the order of the limits, which is never guessed from where they stand in the formula."""
    pairs = f"{count} pair{'s' * (count > 1)} of limits"
    if listed is not None:
        names = listed.replace(",", " ").split()
        if len(set(names)) != len(names) or len(names) != count:
            raise InputError(f"--vars needs a different name for each of the {pairs}: {listed!r}")
        return names
    used = formula.variables
    if count == 1 and len(used) <= 1:
        return used or ["x"]
    for names in (
        ["x", "y", "z"][:count],
        [f"x{i + 1}" for i in range(count)],
        [f"x{i}" for i in range(count)],
    ):
        if len(names) == count and set(used) <= set(names):
            return names
    if len(used) > count:
        raise InputError(f"the formula has the variables {', '.join(used)}, but only {pairs}")
    raise InputError(
        f"say which variable has which of the {pairs}, as in --vars {','.join(used)}"
        + ",..." * (len(used) < count)
    )
