"""Thousands of short chains, which is what suits a GPU, in place of a few long ones."""

from dataclasses import dataclass

import numpy as np

from fermiac.backends.placement import placement
from fermiac.model.parameters import Floats

CHAINS = 16  # two full vectors at the widest; fixed, so that a seed means the same on every host
SUPERCHAINS = 16
FIRST_LOOK = 32  # draws' worth of steps in each chain
_FEWEST = 256  # chains that make a crowd
_USUAL, _MOST = 2**11, 2**16
TUNING, JUDGING = 256, 2048  # chains enough for each; the CPU would take too long over all
_COORDINATES = 2**19  # of all the chains together, since tuning and judging are done on the CPU


@dataclass(frozen=True)
class Layout:
    """How many chains a run has, and whether they are a few long ones or many short ones."""

    chains: int
    superchains: int = 0
    """Many short chains form this many groups, each with one start (Margossian et al. 2024)."""

    @property
    def scale(self) -> float:
        """The factor on every budget: a chain among many gets as much as one among few."""
        return self.chains / CHAINS if self.superchains else 1

    def stride(self, enough: int) -> int:
        """Many short chains are alike, so one in this many speaks for all."""
        return max(self.chains // enough, 1) if self.superchains else 1


def default_chains(device: str, ess: float, dimension: int) -> int:
    if device == "cpu":
        return CHAINS
    chains = min(max(ess / FIRST_LOOK, _USUAL), _MOST, max(_COORDINATES / dimension, _FEWEST))
    return 1 << int(np.log2(chains))


def are_many(chains: int) -> bool:
    return placement.get().is_gpu and chains >= _FEWEST


def allowance(chains: int) -> float:
    """The factor on every limit on work: a chain in a crowd gets as much as one among few."""
    return chains / CHAINS if are_many(chains) else 1


def stride(chains: int, enough: int) -> int:
    """A crowd's chains are alike, so one in this many speaks for all."""
    return max(chains // enough, 1) if are_many(chains) else 1


def shared_starts(positions: Floats, chains: int) -> Floats:
    """Each superchain starts at one of these positions."""
    repeated = np.repeat(positions[:SUPERCHAINS], chains // SUPERCHAINS, axis=0)
    return np.resize(repeated, (chains, positions.shape[1]))
