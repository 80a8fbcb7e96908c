"""`fermiac draw`."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import fermiac as fm
from fermiac.cli.answer import Answer, attributes
from fermiac.cli.formula import Formula, number
from fermiac.cli.table import write_csv
from fermiac.errors import InputError
from fermiac.results.display import MISSING, as_text, remarks, rounded
from fermiac.results.moments import PROBABILITIES
from fermiac.results.pareto import judge_tails
from fermiac.results.quantiles import Floats

_SHOWN, _MOST_PLOTTED = 10, 10**6
_BLOCK = 2**15  # values that stay in cache


def answer(options: Namespace) -> Answer:
    formula = Formula(options.formula)
    if len(formula.variables) > 1:
        raise InputError(
            f"draw takes a formula of one variable, not of {', '.join(formula.variables)}; "
            "for several, use fermiac sample"
        )
    if not options.n:
        raise InputError("-n must be 1 or more")
    [name] = formula.variables or ["x"]
    support = options.support and tuple(map(number, options.support))
    sampler = _sampler(formula.function([name]), support, options)
    seed = np.random.SeedSequence(options.seed)
    draws = sampler.sample(options.n, seed)
    name = "x" if options.given == "ppf" else name

    figures, notes = _figures(draws)
    problems = getattr(sampler, "problems", [])
    row = [
        MISSING if np.isnan(x) else rounded(x, figures["mcse"] if options.n > 1 else 0)
        for x in figures.values()
    ]
    first = " ".join(f"{x:.6g}" for x in draws[:_SHOWN]) + " ..." * (options.n > _SHOWN)
    text = as_text(
        "{}: {:,} draw{} on ({:.10g}, {:.10g})".format(
            type(sampler).__name__, options.n, "s" * (options.n > 1), *sampler.support
        ),
        [["", *figures], [name, *row]],
        [f"Draws: {first}", *remarks(notes, problems)],
    )
    facts = {"n": options.n, **figures, "first": draws[:_SHOWN], "method": type(sampler).__name__}
    facts |= {"problems": problems, "notes": notes}
    facts |= attributes(sampler, "support", "compiled", "compile_note")

    def write(path: Path) -> None:
        if path.suffix == ".npy":
            np.save(path, draws)
        else:
            write_csv(path, [name] if path.suffix == ".csv" else [], [[draws]])

    def plot(kind: str | None) -> Any:
        if kind in (None, "hist"):  # of these very draws
            return sampler.plot("hist", n=min(options.n, _MOST_PLOTTED), seed=seed)
        return sampler.plot(kind)

    return Answer(text, facts, plot, write)


def _sampler(function: Callable[[Any], Any], support: Any, options: Namespace) -> Any:
    if options.method == "inversion":
        given: dict[str, Any] = {options.given: function}
        return fm.Inversion(**given, support=support)
    if options.given == "pdf":
        return fm.AdaptiveRejection(lambda x: np.log(function(x)), support=support)
    if options.given == "logpdf":
        return fm.AdaptiveRejection(function, support=support)
    raise InputError(f"adaptive-rejection needs a pdf or a logpdf, not a {options.given}")


def _figures(draws: Floats) -> tuple[dict[str, float], list[str]]:
    """A summary's columns for independent draws, and any note on them."""
    ordered, notes = np.sort(draws), []
    mean, sd = float(draws.mean()), np.nan
    quantiles = {f"{p:.0%}": _quantile(ordered, p) for p in PROBABILITIES}
    with np.errstate(all="ignore"):
        ordered -= mean
        if scale := abs(ordered[[0, -1]]).max():  # squares of 1e-200 would vanish
            blocks = np.split(ordered, range(_BLOCK, len(draws), _BLOCK))
            sd = float(
                scale * np.sqrt(sum(np.square(x / scale).sum() for x in blocks) / (len(draws) - 1))
            )
        pareto_k, heavy = judge_tails(ordered, len(draws))
    if heavy:
        mean = sd = np.nan
        notes.append(
            f"The tails are too heavy (Pareto k = {pareto_k:.2f}) for a mean or sd to be trusted, "
            "or perhaps to exist; use the quantiles."
        )
    return {"mean": mean, "sd": sd, **quantiles, "mcse": sd / len(draws) ** 0.5}, notes


def _quantile(ordered: Floats, probability: float) -> float:
    below, share = divmod(probability * (len(ordered) - 1), 1)
    return float(np.interp(share, [0, 1], ordered.take([int(below), int(below) + 1], mode="clip")))
