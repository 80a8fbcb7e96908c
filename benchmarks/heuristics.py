"""What each heuristic is worth: the scoreboard's cases for it, with it and with it turned off."""

import argparse
import os
from multiprocessing import Pool
from unittest import mock

import numpy as np
import scoreboard


def returning(path, value):
    """Replaces a function or method."""
    return replacing(path, lambda *_, **__: value)


def replacing(path, function):
    return lambda: mock.patch(f"fermiac.{path}", function)


def setting(path, **values):
    return lambda: mock.patch.multiple(f"fermiac.{path}", **values)


MODES = "numerics.modes"
POSTERIOR = f"{MODES}.posterior.PosteriorModes"
KERNELS, RUN = "mcmc.settings.kernels.KERNELS", "mcmc.settings.run.RUN"
GIBBS = "mcmc.settings.gibbs.GIBBS"
INTEGRALS, ESTIMATORS = "integration.settings.SETTINGS", "integration.estimators.Estimators"
FUNNELS, INTEGERS = "funnel funnel_at_wall", "change_point model_choice minor_mode_integer"

# Each has the way to turn it off, and the cases that it bears on.
HEURISTICS = {
    # The search before sampling.
    "ridges as one mode": (returning(f"{MODES}.ridges.is_on_a_ridge", False), "ring"),
    "slabs under spikes": (
        replacing(f"{MODES}.exploration.with_slabs", lambda found, *_: found.modes),
        "spike_on_slab spike_beside_slab",
    ),
    "spikes on slabs": (returning(f"{POSTERIOR}._is_spike_on", False), "spike_on_slab"),
    "optima that meet": (returning(f"{POSTERIOR}._meets_another", False), "ridge_python"),
    "a funnel's tip is no mode": (
        returning(f"{MODES}.propriety._is_a_funnel", False),
        f"{FUNNELS} funnel_python funnel_metropolis",
    ),
    "trials at the code's constants": (
        returning(f"{MODES}.exploration.constants_in", []),
        "spike_on_slab spike_beside_slab mcmc/underflowing islands grid_of_modes",
    ),
    "the search by mass": (
        returning(f"{MODES}.regions.find_regions", None),
        "minor_mode_250d two_means_centred",
    ),
    "blind trials": (returning(f"{MODES}.exploration._underflows", False), "mcmc/underflowing"),
    "unidentified directions": (
        returning(f"{MODES}.posterior.refuse_unidentified", None),
        "only_the_sum_python only_the_product",
    ),
    # Kernels and warm-up.
    "reparameterisation": (
        returning("mcmc.reparameterisation.chains.Reparameterising._reconsider", False),
        "mcmc/eight_schools crossed_effects",
    ),
    "scale families": (
        returning("mcmc.reparameterisation.learning._likely_scales", []),
        "laplace_effects horseshoe",
    ),
    "change of method": (
        setting("mcmc.settings.race.RACE", most_dimensions=0),
        "blackbody_ridge slanted_walls",
    ),
    "within-orbit steps": (
        setting(KERNELS, usual_halving=(10.0, 0), strict_halving=(1.5, 0)),
        f"{FUNNELS} mcmc/banana",
    ),
    "strict halving": (setting(KERNELS, often_halved=2), f"{FUNNELS} mcmc/banana"),
    "discontinuities": (setting(KERNELS, discontinuous=0), "funnel_at_wall aliases"),
    "lenient finest halvings": (setting(KERNELS, lenient_halvings=0), FUNNELS),
    "short early trajectories": (
        setting(KERNELS, early_depths=(10,) * 4),
        "hierarchy mcmc/scales minor_mode_250d",
    ),
    "replacing stuck chains": (
        returning("mcmc.adaptation.warm_up._replace_stuck_chains", None),
        "minor_mode_250d minor_mode_integer",
    ),
    "retries": (setting(RUN, retries=0), f"{FUNNELS} funnel_hmc"),
    "a component for gaps": (
        returning("mcmc.fitted.adaptation.component_for_gap", None),
        "ridge_python funnel_python",
    ),
    "incremental mixture": (
        returning("mcmc.fitted.adaptation.ProposalAdaptation._extend", None),
        "ridge_python funnel_python",
    ),
    "exploring ladders": (
        returning("mcmc.tempering.adaptation.LadderAdaptation._plan_exploration", None),
        "tempered_integer",
    ),
    "pilot chains": (returning("mcmc.gibbs.jumps.PilotedChains._search", None), INTEGERS),
    "joint jumps": (setting(GIBBS, joint_dimensions=0), INTEGERS),
    # Checks of the draws.
    "weighing a neck": (
        returning("mcmc.checks.funnel.missed_neck", []),
        "funnel_metropolis funnel_python",
    ),
    "mass beyond floats": (returning("mcmc.checks.report.beyond_floats", []), "two_poles"),
    "weights of modes": (
        returning("mcmc.checks.mode_weights.unweighed_modes", []),
        "two_modes_nuts",
    ),
    # fm.mode.
    "annealing": (returning("numerics.maximum.search.is_rugged", False), "rastrigin_10d schwefel"),
    "evolution at walls": (
        replacing("numerics.maximum.polish._evolved", lambda _, point, *__: point),
        "mode/*",
    ),
    # Integrals.
    "steep points as starts": (setting(INTEGRALS, slope_share=0), "peak_on_* resonance"),
    "mass of unmet modes": (setting(INTEGRALS, enough_hits=1e-9), "peak_on_* two_peaks*"),
    "cuts at poles": (setting(INTEGRALS, most_parts=1), "pole_inside divergent_inside"),
    "powers at limits": (setting(INTEGRALS, regular_power=0), "pole_at_edge infinite_variance"),
    "rounding near a limit": (
        returning("integration.boundaries._Profile.trough", None),
        "cancellation_at_edge",
    ),
    "mass in corners": (
        returning(f"{ESTIMATORS}._share_in_corners", 0.0),
        "divergent_corner two_charges pole_on_diagonal",
    ),
    "graded grids": (setting(INTEGRALS, steepest_grid=1e300), "two_peaks_vegas vast_box_vegas"),
    "rare outcomes": (returning("integration.trials._rare_outcome", None), "rare_loss* darts"),
    # Independent draws.
    "the code's constants": (
        returning("variates.scan.numbers_in", np.zeros(1)),
        "far_mode spike needle spike_near_mass only_far_mass",
    ),
    "overflowing tails": (
        returning("variates.scan._before_overflow", slice(None)),
        "overflowing_tails",
    ),
    "a second scan": (returning("variates.tabulate._missed", np.zeros(0)), "variates/spike*"),
    "power laws at poles": (returning("variates.tabulate.find_poles", []), "variates/pole arcsine"),
    "distant starts": (
        returning("variates.ratio._best_of_each_dilation", ()),
        "unreached_mode rejection_peak",
    ),
}


def run(task):
    heuristic, one = task
    if heuristic is None:
        return scoreboard.run(one)
    with HEURISTICS[heuristic][0]():
        return scoreboard.run(one)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(HEURISTICS))
    scoreboard.add_run_options(parser, seeds=10)
    options = parser.parse_args()
    os.environ["FERMIAC_THREADS"] = "1"
    usual = scoreboard.read(options.out)
    print("| Heuristic | Runs | Right | Refused | Silently wrong | Evaluations | CPU seconds |")
    print(f"| --- |{' ---: |' * 6}")
    with Pool(options.workers) as pool:
        for name in options.names:
            runs = scoreboard.runs_of(scoreboard.chosen(HEURISTICS[name][1].split()), options.seeds)
            new = [(None, (*one, options.limit)) for one in runs if one not in usual]
            usual |= {scoreboard.key(row): row for row in pool.map(run, new)}
            without = pool.map(run, [(name, (*one, options.limit)) for one in runs])
            texts = scoreboard.compared([[usual[one] for one in runs], without])
            print(f"| {name} | {len(runs)} | {' | '.join(texts[:5])} |", flush=True)


if __name__ == "__main__":
    main()
