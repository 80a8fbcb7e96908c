"""A few long chains, which suit a CPU, or thousands of short ones, which suit a GPU.

This is the only part of sampling that knows the device. Methods are given a `Layout`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fermiac.mcmc.settings.run import RUN


@dataclass(frozen=True)
class Layout:
    """How many chains a run has, and whether they are a few long ones or many short ones."""

    chains: int
    superchains: int = 0
    """Many short chains form this many groups, each with one start (Margossian et al. 2024)."""

    @staticmethod
    def on(device: str, chains: int) -> Layout:
        are_many = device != "cpu" and chains >= RUN.short_chains[0]
        return Layout(chains, RUN.superchains if are_many else 0)

    @property
    def scale(self) -> float:
        """The factor on every budget: a chain among many gets as much as one among few."""
        return self.chains / RUN.chains if self.superchains else 1

    def stride(self, enough: int) -> int:
        """Many short chains are alike, so one in this many speaks for all."""
        return max(self.chains // enough, 1) if self.superchains else 1


def default_chains(device: str, ess: float, dimension: int) -> int:
    if device == "cpu":
        return RUN.chains
    fewest, usual, most = RUN.short_chains
    wanted = max(ess / RUN.first_short_draws, usual)
    return 1 << int(np.log2(min(wanted, most, max(RUN.short_coordinates / dimension, fewest))))
