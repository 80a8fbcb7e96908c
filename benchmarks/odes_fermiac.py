"""fermiac's side of odes.py: each density with its call of `odeint`, at default settings."""

import os

import odes_cases as cases

os.environ["FERMIAC_CACHE"] = ""

import fermiac as fm


def sample(folder, name, seed):
    logp, kinds = cases.load_model(folder, name)(cases.load_data(folder, name))
    params = {key: getattr(fm, kind)(shape) for key, (kind, shape) in kinds.items()}
    draws = fm.sample(logp, params, seed=seed, ess=cases.CHAINS * cases.CASES[name].draws)
    assert not draws.compile_note, draws.compile_note
    seconds = draws.seconds["warmup"] + draws.seconds["sampling"]
    return {key: draws[key] for key in params}, seconds, draws.seconds["compile"]


if __name__ == "__main__":
    cases.compete(sample)
