"""A run's `Draws`, with its notes and its problems."""

from typing import Any

from fermiac.mcmc.checks.function import beyond_floats
from fermiac.mcmc.checks.missed_mass import missed_mass
from fermiac.mcmc.coordinates.probed_walls import mass_beyond_walls
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.run import Run
from fermiac.mcmc.settings.run import RUN
from fermiac.model.target import Target
from fermiac.results.curves import log_density_curve
from fermiac.results.draws import Draws


def finished_draws(run: Run) -> Draws:
    """Look for mass that the chains could have missed without showing it, and gather the result."""
    sampler, draws = run.sampler, run.history.held()
    assert run.check is not None
    with run.clock.stage("sampling"):
        problems = _density_for_its_log(sampler.target, draws, run.state.notes)
        failures = missed_mass(sampler, draws, run.starts.modes, run.check.least_ess)
        failures += [*run.check.problems, *sampler.problems()]
        problems += beyond_floats(sampler.target, draws.positions)
        problems += mass_beyond_walls(sampler.target, draws.positions, run.check.least_ess)
    if (change := sampler.target.change) > RUN.changed:
        problems.append(
            f"The function changed during the run: at earlier draws it now gives values up to "
            f"{change:.3g} away. It must depend on its arguments alone, not on past calls."
        )
    if failures and not problems:
        with run.clock.stage("sampling"):
            failures = _with_their_cause(run, failures)
    elif len(run.starts.modes) > 1:  # they may be stalls along a pole
        with run.clock.stage("sampling"):
            problems += filter(None, [run.pole()])
    return _draws(run, [*problems, *failures], is_finished=True)


def _density_for_its_log(target: Target, draws: Chunk, notes: list[str]) -> list[str]:
    """Most functions are negative at the first draw, and need no closer look."""
    if not target.has_density:
        return []
    some, values = draws.positions[:, -1], draws.log_densities[:, -1]
    if target.space.transformed.any():
        values = values - target.space.natural(some)[1]
    if values.min() < -RUN.rounded_zero:
        return []
    from fermiac.mcmc.checks.missing_log import missing_log

    every = draws.log_densities.size // RUN.density_probes + 1
    return missing_log(target, draws.positions[:, ::every].reshape(-1, some.shape[1]), notes)


def _with_their_cause(run: Run, failures: list[str]) -> list[str]:
    """Or else with a next step."""
    assert run.check is not None
    request, check = run.request, run.check
    if run.history.length < check.FEWEST_DRAWS:
        return failures
    from fermiac.mcmc.checks.causes import POLE, tested_cause

    cause = tested_cause(run.sampler.target, run.history.held(), request.method is not None)
    if cause.startswith(POLE):  # the search stalls all along it, and takes each stall for a mode
        failures = check.problems[len(check.lacks) :] or failures
    steps = ["leave method= out"] * (request.method is not None)
    if not (check.passed or check.diverges):
        steps.append("ask for more draws" if request.draws else "raise max_evaluations")
    steps.append("look at the draws' plot('corner') for a shape that other parameters would avoid")
    cause = cause or f"No cause was found. To go on, {', or '.join(steps)}."
    return [*failures[:-1], f"{failures[-1]} {cause}"]


def draws_so_far(run: Run, problem: str) -> Draws | None:
    """Of a run that was cut short, for which the user's function is not called again."""
    if not run.history.length:
        return None
    return _draws(run, [problem, *(run.check.problems if run.check else [])], is_finished=False)


def facts_about(run: Run) -> dict[str, Any]:
    """The arguments of `Draws` that say how the draws were made."""
    sampler, target = run.sampler, run.sampler.target
    return {
        "method": sampler.name,
        "superchains": sampler.layout.superchains,
        "angles": target.space.angles,
        "notes": _notes(run),
        "evaluations": sampler.evaluations + target.evaluations,
        "seconds": run.clock.seconds("warmup", "sampling"),
        "compiled": target.compiled,
        "compile_note": target.note,
    }


def _notes(run: Run) -> list[str]:
    sampler, target = run.sampler, run.sampler.target
    notes = [*run.starts.notes, *run.state.notes, *sampler.notes]
    suits_nuts = run.request.method is None and not target.space.discrete.any()
    if suits_nuts and target.compiled and target.why_no_gradient:
        notes.append(f"{sampler.name} was used, since the function has no gradient for NUTS.")
    if run.check and run.check.nested_rhat:
        notes.append(
            f"Nested R-hat is at most {run.check.nested_rhat:.4f}. With chains this short, it is "
            "the one to read."
        )
    if run.state.thin > 1:
        notes.append(f"One step in {run.state.thin:,} was kept.")
    if target.noise:
        notes.append(
            f"The function gave different values at one point, up to {target.noise:.2g} apart. The "
            "draws are from the average of the density, and not of its log, over that noise."
        )
    if sampler.nan_at is not None:
        notes.append(
            f"The log density was NaN at {target.space.describe(sampler.nan_at)}, and perhaps "
            "elsewhere; NaN was taken to mean no density."
        )
    return notes


def _draws(run: Run, problems: list[str], is_finished: bool) -> Draws:
    sampler, draws, check = run.sampler, run.history.held(), run.check
    if task := run.state.cut_short:
        limit = f"max_evaluations={run.state.cut_short_by}"
        cut = f"The {task} was cut short by {limit}, so the draws may miss some of the mass."
        problems = [*problems[:1], cut, *problems[1:]]
    target, space = sampler.target, sampler.target.space
    values, extras = check.values if check else space.values(draws.positions), {}
    has_blobs = target.has_blobs and not run.history.keeps_blobs
    may_call = is_finished or (run.is_spent and target.function.compiled)
    if has_blobs and (may_call or target.blobs.are_known(values)):
        extras["blobs"] = target.blobs.at(values)
    stats = {name: x for name, x in draws.reports.items() if not name.startswith("_")}
    lp = draws.log_densities - space.undeclared_jacobian(draws.positions)
    held = Draws(
        values,
        stats={"lp": lp, **stats} if target.has_density else stats,
        path=None if (path := sampler.path()) is None else space.natural(path)[0],
        log_density=log_density_curve(target),
        extras=extras,
        problems=problems,
        diagnostics=check.diagnostics if check and check.covers_all_chains else None,
        log_evidence=sampler.log_evidence() if is_finished else None,
        **facts_about(run),
    )
    return run.result(held, is_finished)
