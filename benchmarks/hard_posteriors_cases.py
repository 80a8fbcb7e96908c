"""The posteriors that hard_posteriors.py times, the peers' settings, and what the peers share."""

import itertools
import sys
from typing import NamedTuple

import numpy as np
import posteriors_cases
from contestant import reply

GROUP = "hard"
CHAINS = posteriors_cases.PEER_CHAINS
WARMUP = 400  # nutpie's default; NumPyro has none, and the usual 1,000 would lower its rate
CENTRED, NON_CENTRED = "centred", "non-centred"
METRICS = {"nutpie": ("diagonal", "low-rank"), "NumPyro": ("diagonal", "dense")}
ACCEPTANCES = (0.8, 0.95)
LARGEST_DENSE = 600  # parameters; beyond this, no warm-up here has the draws to fill the matrix


class Entry(NamedTuple):
    """One way to run a peer."""

    peer: str
    form: str
    metric: str
    acceptance: float

    @classmethod
    def parse(cls, text):
        *words, acceptance = text.split()
        return cls(*words, float(acceptance))

    def __str__(self):
        return " ".join(map(str, self))


class Case(NamedTuple):
    """A posterior: its free parameters, the draws of a peer's chain, and the entries to run."""

    size: int
    draws: int
    contenders: tuple[str, ...]
    forms: tuple[str, ...] = (CENTRED, NON_CENTRED)
    limit: float = 45  # the seconds after which a peer is stopped

    def entries(self, every=False):
        if not every:
            return [Entry.parse(text) for text in self.contenders]
        return [
            Entry(peer, *settings)
            for peer, metrics in METRICS.items()
            for settings in itertools.product(self.forms, metrics, ACCEPTANCES)
            if "dense" not in settings or self.size <= LARGEST_DENSE
        ]


def _both(form):
    return tuple(f"{peer} {form} diagonal 0.8" for peer in METRICS)


# A chain has the peers' usual 1,000 draws, or more where the best needs them to approach fermiac's
# default ESS of 1,000. The contenders are the entries that led, or nearly did, in short trials.
# A dense metric takes too long to learn. So does a low-rank one with hundreds of parameters, but it
# is given the time on uk_drivers, where nothing else converges.
CASES = {
    "eight_schools_centered": Case(10, 1000, _both(NON_CENTRED)),
    "radon_intercept_centered": Case(90, 1500, _both(NON_CENTRED)),
    "seeds_centered": Case(26, 1500, (*_both(NON_CENTRED), "nutpie non-centred low-rank 0.8")),
    "rats": Case(65, 1000, _both(CENTRED)),
    "butterfly_occupancy": Case(106, 1500, _both(NON_CENTRED)),
    "bym2": Case(3845, 2500, ("nutpie non-centred diagonal 0.8",)),
    "sv_centered": Case(503, 1000, _both(NON_CENTRED)),
    "accel_gp": Case(
        66, 1000, ("nutpie non-centred diagonal 0.95", "NumPyro non-centred diagonal 0.8")
    ),
    "election88": Case(90, 5000, ("nutpie centred low-rank 0.8", "nutpie centred low-rank 0.95")),
    "uk_drivers": Case(
        389, 10_000, (*_both(NON_CENTRED), "nutpie non-centred low-rank 0.8"), limit=120
    ),
    "normal_mixture_k": Case(14, 2000, _both(CENTRED), (CENTRED,)),
    "lda_k2": Case(502, 1000, ("NumPyro centred diagonal 0.8",), (CENTRED,)),
    "ovarian_horseshoe": Case(
        3075, 2500, (*_both(NON_CENTRED), "nutpie non-centred diagonal 0.95")
    ),
}


def load_data(folder, name):
    """The data, and what a model would work out from them once."""
    data = posteriors_cases.load_data(folder, name, GROUP)
    if name == "election88":  # equal rows are pooled, as in the NumPy model
        batches = ["age", "edu", "age_edu", "state", "region_full"]
        rows = np.column_stack([data[key] for key in [*batches, "black", "female", "v_prev_full"]])
        cells, cell = np.unique(rows, axis=0, return_inverse=True)
        black, female, previous = cells[:, len(batches) :].T
        return {
            "levels": dict(zip("abcde", cells[:, : len(batches)].T.astype(int) - 1, strict=True)),
            "sizes": {key: data[f"n_{batch}"] for key, batch in zip("abcde", batches, strict=True)},
            "X": np.column_stack([np.ones(len(cells)), black, female, previous, black * female]),
            "asked": np.bincount(cell).astype(float),
            "yes": np.bincount(cell, data["y"]),
        }
    if name == "seeds_centered":
        x1, x2 = data["x1"], data["x2"]
        data["X"] = np.column_stack([np.ones(len(x1)), x1, x2, x1 * x2])
    elif name == "rats":  # a row for each rat
        order = np.argsort(data["rat"], kind="stable").reshape(data["N"], -1)
        data["x"], data["y"] = (data["x"] - data["xbar"])[order] * 1.0, data["y"][order] * 1.0
    elif name == "butterfly_occupancy":  # totals for each species that was seen
        data["sightings"], data["sites"] = data["X"].sum(axis=1), (data["X"] > 0).sum(axis=1)
    elif name == "lda_k2":
        data["counts"] = np.zeros((data["M"], data["V"]))
        np.add.at(data["counts"], (data["doc"] - 1, data["w"] - 1), 1)
    elif name == "uk_drivers":
        data["bounds"] = data["y"].mean() + 3 * data["y"].std(ddof=1) * np.array([-1, 1])
    return data


def starts(name, data):
    """Rough values for the peers to scatter their chains about, where zero is a poor start."""
    if name == "normal_mixture_k":
        shares = (np.arange(data["K"]) + 0.5) / data["K"]
        return {"mu": np.quantile(data["y"], shares), "sigma": np.full(data["K"], 2.0)}
    if name == "rats":
        level = data["y"].mean()
        spreads = {"sigma_y": 10.0, "sigma_alpha": 10.0}
        return {"mu_alpha": level, "alpha": np.full(data["N"], level), **spreads}
    return {
        "accel_gp": {"sd": 30.0, "sd_s": 1.0, "length": 0.05, "length_s": 0.05, "intercept_s": 3.0},
        "bym2": {"beta0": -6.0},
        "election88": {"sigma": np.full(5, 0.3)},
        "ovarian_horseshoe": {"tau": 0.001},
        "sv_centered": {"phi": 0.9, "sigma": 0.3},
        "uk_drivers": {"sigma": np.array([0.01, 0.03, 0.1])},
    }.get(name, {})


def parameters(folder, name):
    """The NumPy log density, and the names of the model's own parameters."""
    data = posteriors_cases.load_data(folder, name, GROUP)
    logp, kinds = posteriors_cases.load_model(folder, name, GROUP)(data)
    return logp, list(kinds)


def one_labelling(name, draws):
    """The draws, with a mixture's components sorted in each as they are in the reference."""
    if name == "normal_mixture_k":
        order = np.argsort(draws["mu"], axis=-1)
        return {key: np.take_along_axis(x, order, -1) for key, x in draws.items()}
    if name == "lda_k2":
        order = np.argsort(draws["theta"][:, :, 0], axis=-1)
        return {
            "theta": np.take_along_axis(draws["theta"], order[:, :, None, :], -1),
            "phi": np.take_along_axis(draws["phi"], order[:, :, :, None], -2),
        }
    return draws


def density_error(logp, points, density, transform):
    """How far a peer's log density is from `logp` plus a constant, relative to its size.

    A point is a dict of the peer's variables on their natural scales. `density` is the peer's log
    density there, and `transform` gives the model's own parameters.
    """
    expected = np.array([logp(**transform(x)) + _log_jacobian(transform, x) for x in points])
    gaps = [density(x) for x in points] - expected
    return float(np.max(np.abs((gaps - gaps[np.argmin(np.abs(expected))]) / expected)))


def _log_jacobian(transform, point):
    """By central differences, over the variables that the form replaces."""
    own = transform(point)
    replaced = [key for key in own if key not in point]
    columns = []
    for key in (key for key in point if key not in own):
        for index in np.ndindex(point[key].shape):
            step = np.zeros(point[key].shape)
            step[index] = 1e-3
            up, down = (transform(point | {key: point[key] + sign * step}) for sign in (1, -1))
            columns.append(np.concatenate([np.ravel(up[k] - down[k]) for k in replaced]) / 2e-3)
    return np.linalg.slogdet(columns)[1] if columns else 0.0


def compete(sample, check):
    """Be a peer, with the arguments FOLDER NAME ENTRY SEED LIMIT FILE, or FOLDER NAME FORM.

    `sample(folder, name, entry, seed, limit)` returns a dict of kept draws for each chain, and a
    dict of figures. `check(folder, name, form)` returns the `density_error` of a form.
    """
    folder, name, *rest = sys.argv[1:]
    if len(rest) == 1:
        return reply(error=check(folder, name, *rest))
    entry, seed, limit, file = rest
    chains, figures = sample(folder, name, Entry.parse(entry), int(seed), float(limit))
    return reply(**figures, **save(file, name, chains))


def save(file, name, chains):
    """Save as much of each chain as the shortest has, and say what share of the draws that is."""
    lengths = [min(map(len, chain.values()), default=0) for chain in chains]
    shortest = min(lengths)
    if shortest < 20:  # too few to estimate an autocorrelation
        return {"outcome": "unfinished"}
    draws = {key: np.array([chain[key][:shortest] for chain in chains]) for key in chains[0]}
    np.savez(file, **one_labelling(name, draws))
    outcome = "finished" if shortest == CASES[name].draws else "stopped"
    return {"outcome": outcome, "share": shortest / np.mean(lengths)}
