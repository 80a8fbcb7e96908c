"""The posteriordb models, if their folder lies beside the checkout or is named by POSTERIORS."""

import json
import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import fermiac as fm

FOLDER = Path(os.environ.get("POSTERIORS", Path(__file__).parents[2] / "shared" / "posteriors"))
NAMES = sorted(path.stem for path in FOLDER.glob("models/*.py"))
needs_posteriors = pytest.mark.skipif(not NAMES, reason="the posteriors are not here")


def load(name, group="models"):
    """(logp, params, reference)."""
    about = json.loads((FOLDER / group / f"{name}.json").read_text())
    data = json.loads((FOLDER / "data" / f"{about['data']}.json").read_text())
    data = {key: np.array(x) if isinstance(x, list) else x for key, x in data.items()}
    logp, kinds = runpy.run_path(str(FOLDER / group / f"{name}.py"))["model"](data)
    params = {key: getattr(fm, kind)(*ends, shape) for key, (kind, shape, *ends) in kinds.items()}
    return logp, params, about["reference"]


def worst_error(draws, reference, reference_ess=10_000):
    """The greatest error of a mean or quantile, in standard errors of both sides together.

    A quantile is judged by the share of draws below it, which needs no estimate of the density.
    """
    errors = []
    for name, figures in reference.items():
        x = draws[name]
        ess = np.minimum(draws.ess_bulk[name], draws.ess_tail[name])
        noise = np.sqrt(1 / reference_ess + 1 / ess)
        errors.append((x.mean(axis=(0, 1)) - figures["mean"]) / figures["sd"] / noise)
        for key, share in (("q05", 0.05), ("q50", 0.5), ("q95", 0.95)):
            below = (x < figures[key]).mean(axis=(0, 1))
            errors.append((below - share) / np.sqrt(share * (1 - share)) / noise)
    return max(np.abs(error).max() for error in errors)
