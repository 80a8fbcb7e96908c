"""What the draws suggest about why a parameter didn't mix.

Chains that have not mixed can't prove a cause, so this says what was seen and may explain it.
"""

from collections.abc import Callable

import numpy as np

from fermiac.mcmc.settings.run import RUN
from fermiac.model.parameters import Floats

FUNNEL_ADVICE = "For a funnel, try a non-centred form, as in mu + tau * z."


def possible_causes(
    values: Floats, worst: int, is_continuous: bool, label: Callable[[int], str]
) -> str:
    """For the component `worst` of values of shape (chain, draw, component)."""
    pooled = values.reshape(-1, values.shape[2])
    pooled = pooled[:: max(len(pooled) // RUN.unthinned, 1)]
    with np.errstate(all="ignore"):
        ranks = _standard(pooled.argsort(axis=0).argsort(axis=0).astype(float))
        correlation = abs(ranks.T @ ranks[:, worst]) / len(ranks)
        correlation[worst] = 0
        sets_scale = is_continuous and _sets_scale(
            np.delete(pooled, worst, axis=1), ranks[:, worst]
        )
    if is_continuous and correlation.max() > RUN.in_step:
        return (
            f"It moves in step with {label(int(correlation.argmax()))}. If they are not identified "
            "apart, the density is improper: give them proper priors."
        )
    seen = f"The spread of the others goes with it, as in a funnel. {FUNNEL_ADVICE} Otherwise, the"
    return (
        f"{seen if sets_scale else 'The'} run may be too short; there may be several modes, which "
        "fm.Tempering() can weigh; or the density may be improper or not identified."
    )


def _standard(x: Floats) -> Floats:
    return np.asarray(np.nan_to_num((x - x.mean(axis=0)) / x.std(axis=0)))


def _sets_scale(others: Floats, ranks: Floats) -> bool:
    """Whether the spread of the other components, or of their differences, goes with its ranks."""
    spreads = others - np.median(others, axis=0), np.diff(others, axis=1)
    sizes = [np.log(abs(x) + 1e-300).mean(axis=1) for x in spreads if x.shape[1]]
    return any(abs(_standard(size) @ ranks) > RUN.sets_scale * len(ranks) for size in sizes)
