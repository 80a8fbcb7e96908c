"""The last checks on a run, and its `Draws`."""

import numpy as np

from fermiac.mcmc.fitted.neck import missed_neck
from fermiac.mcmc.many_chains import SUPERCHAINS, are_many
from fermiac.mcmc.run import Run
from fermiac.model.curves import log_density_curve
from fermiac.model.parameters import LOG_RANGE
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.vetting import measure_noise
from fermiac.results.draws import Draws

_CHECKED = 8
_NEAR_ROUNDING = 25.0  # on a logarithmic scale
_MARGIN = 4.0
_LOST_SHARE = 1e-3
_CHANGED = 0.1  # in log density
_FEWEST_CROSSINGS = 100.0  # as an effective sample size


def check_at_the_end(run: Run) -> None:
    """Compare with the user's own function at the most extreme draws and at some ordinary ones."""
    whole, target = run.whole(), run.sampler.target
    chains, length = whole.log_densities.shape
    some = whole.positions[..., :2].reshape(chains * length, -1)
    rows = [
        *np.linspace(0, len(some) - 1, _CHECKED // 2).astype(int),
        *some.argmin(axis=0),
        *some.argmax(axis=0),
    ]
    places = np.divmod(rows, length)
    positions, values = whole.positions[places], whole.log_densities[places]
    target.check(positions, values)
    if not target.function.compiled and target.has_density:
        target.change = measure_noise(target, positions, values)
    if run.sampler.nan_at is not None and target.compiled:
        target.check_nan(run.sampler.nan_at, whole.log_densities.min())


def beyond_floats(run: Run) -> list[str]:
    """A pole can hold mass nearer to its bound than floats can tell, and the draws then miss it."""
    space, positions = run.sampler.target.space, run.whole().positions
    size = positions[..., 0].size
    chain, draw = np.divmod(np.arange(0, size, size // 20_000 + 1), positions.shape[1])
    watched = positions[chain[:, None], draw[:, None], np.flatnonzero(space.transformed)]
    if not (abs(watched) > _NEAR_ROUNDING).any():
        return []
    some = positions[chain, draw]
    outward = some + _MARGIN * np.sign(some) * space.transformed
    lost = ~np.isfinite(run.sampler.target.evaluate(outward))
    for name, values in space.natural(outward)[0].items():
        at_edge = ~np.isfinite(space.unconstrain(name, values)).all(axis=1)
        at_edge |= (outward[:, space.slices[name]] < -LOG_RANGE).any(axis=1)
        if (lost & at_edge).sum() > _LOST_SHARE * len(some) + 2:
            return [
                f"Much of the mass of {name} lies closer to its bound than floating point can "
                "tell, so the draws miss it. Sample its logarithm or logit as a real parameter."
            ]
    return []


def missed_mass(run: Run, modes: list[Mode]) -> list[str]:
    """For chains that can only walk from one mode to another, or down a funnel."""
    if len(modes) < 2:
        if not (run.verdict and run.sampler.may_miss_a_neck()):
            return []
        return missed_neck(run.sampler.target, run.whole(), max(run.verdict.least_ess, 1))
    from fermiac.mcmc.tempering.crossing import Crossings
    from fermiac.mcmc.tempering.reference import Reference
    from fermiac.mcmc.tempering.sampler import Ladders

    if isinstance(run.sampler, Ladders):
        return []
    crossings = Crossings(run.sampler.target.space, Reference.at(modes), run.whole().positions)
    faults = crossings.shortfall(_FEWEST_CROSSINGS, "Leave method= out, or use fm.Tempering().")
    return [problem for _, problem in faults]


def draws_of(run: Run, problems: list[str], whole: bool = True) -> Draws:
    """A run that isn't `whole` was cut short, so its function is not called again."""
    sampler, draws, verdict = run.sampler, run.whole(), run.verdict
    target, space = sampler.target, sampler.target.space
    values = verdict.values if verdict else space.values(draws.positions)
    notes, extras = list(sampler.notes), {}
    if verdict and verdict.nested_rhat:
        notes.append(
            f"Nested R-hat is at most {verdict.nested_rhat:.4f}. With chains this short, it is the "
            "one to read."
        )
    if run.thin > 1:
        notes.append(f"One step in {run.thin:,} was kept.")
    if target.noise:
        notes.append(
            f"The function gave different values at one point, up to {target.noise:.2g} apart. The "
            "draws are from the average of the density, and not of its log, over that noise."
        )
    if target.change > _CHANGED:
        problems = [
            *problems,
            f"The function changed during the run: at earlier draws it now gives values up to "
            f"{target.change:.3g} away. It must depend on its arguments alone, not on past calls.",
        ]
    if sampler.nan_at is not None:
        notes.append(
            f"The log density was NaN at {space.describe(sampler.nan_at)}, and perhaps elsewhere; "
            "NaN was taken to mean no density."
        )
    if target.has_blobs and not run.stores_blobs and (whole or target.remembers_blobs(values)):
        blobs = target.blobs({name: x.reshape(-1, *x.shape[2:]) for name, x in values.items()})
        extras["blobs"] = blobs.reshape(*draws.log_densities.shape, *blobs.shape[1:])
    stats = {name: x for name, x in draws.reports.items() if not name.startswith("_")}
    held = Draws(
        values,
        stats={"lp": draws.log_densities, **stats} if target.has_density else stats,
        path=None if (path := sampler.path()) is None else space.natural(path)[0],
        log_density=log_density_curve(target),
        extras=extras,
        method=sampler.name,
        superchains=SUPERCHAINS * are_many(sampler.chains),
        problems=[
            *problems,
            *(verdict.problems if verdict else []),
            *(sampler.problems() if whole else []),
        ],
        notes=notes,
        evaluations=sampler.evaluations + target.evaluations,
        seconds=run.clock.seconds(),
        compiled=target.compiled,
        compile_note=target.note,
        diagnostics=verdict.diagnostics if verdict and verdict.covers_all else None,
        log_evidence=sampler.log_evidence() if whole else None,
    )
    return run.completed(held, whole)
