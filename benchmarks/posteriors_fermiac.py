"""fermiac's side of posteriors.py: each NumPy density, unedited, at default settings."""

import posteriors_cases as cases

import fermiac as fm


def load(folder, name, group="models"):
    logp, kinds = cases.load_model(folder, name, group)(cases.load_data(folder, name, group))
    params = {
        key: getattr(fm, kind)(*bounds, shape) for key, (kind, shape, *bounds) in kinds.items()
    }
    return logp, params


def sample(folder, name, seed, long):
    logp, params = load(folder, name)
    draws = fm.sample(logp, params, seed=seed, ess=cases.goal(name, long))
    return {key: draws[key] for key in params}, draws.seconds["warmup"] + draws.seconds["sampling"]


if __name__ == "__main__":
    cases.compete(sample)
