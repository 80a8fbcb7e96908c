"""TRANSITIONAL"""

from typing import Any

from fermiac.mcmc.kernels.metropolis import accept_or_stay as accept_or_stay


def RandomWalk(widths: Any) -> Any:
    from fermiac.mcmc.methods.metropolis import Metropolis

    return Metropolis().move(None, widths)  # type: ignore[arg-type]
