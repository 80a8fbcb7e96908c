"""Puts bounded latent coordinates back on their own scale, except close to a bound.

A normal prior on bounded values is not normal in their logits, and so has no precision matrix
there. A straight coordinate t is the value itself, in units of a softness, and bends into the
logarithm of its distance within a unit or so of either bound.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.entrywise import Ranges
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.tracing.tracer import Array

_BEND = 2.0  # how far from a bound the slope is still an eighth short of 1
_ENDLESS = 1e9  # the span of a coordinate with one bound


class Straightening(NamedTuple):
    """Its functions are both traced and plain. With no `spans` it does nothing, at no cost."""

    spans: Any = 0.0
    """Between the bounds, or 0 for a coordinate that is left as it is."""
    offsets: Any = 0.0

    @staticmethod
    def of(space: Space, centre: Floats, widths: Floats) -> Straightening | None:
        """For every parameter with many bounded entries, if there is one."""
        spans, offsets = np.zeros((2, space.dimension))
        for name, part in space.slices.items():
            ranges, is_bounded = Ranges.of(space.parameters[name]), space.transformed[part]
            if ranges is None or is_bounded.sum() <= REPARAMETERISATION.few:
                continue
            softness, has_both = (
                REPARAMETERISATION.softness * widths[part],
                np.isfinite(ranges.upper - ranges.lower),
            )
            between = 4 * np.cosh(centre[part].clip(-20, 20) / 2) ** 2 / softness
            spans[part] = is_bounded * np.where(has_both, between.clip(1, _ENDLESS), _ENDLESS)
            offsets[part] = np.where(has_both, 0, centre[part] + np.log(softness * _ENDLESS))
        return Straightening(spans, offsets) if spans.any() else None

    @property
    def is_used(self) -> bool:
        return bool(np.ndim(self.spans))

    def is_bent(self, t: Array) -> Array:
        return ((self.spans > 0) & (np.minimum(t, self.spans - t) < _BEND)).any()

    def bent(self, t: Array) -> tuple[Array, Array, Array]:
        """The usual coordinates, the log of each one's slope, and the slope of that."""
        if not self.is_used:
            return t, np.zeros(np.shape(t)), 0.0
        is_straight, spans = self.spans > 0, np.maximum(self.spans, 1)
        side = np.where(2 * t < spans, 1.0, -1.0)
        inward = np.where(side > 0, t, spans - t)
        near, far = np.logaddexp(0, inward), np.logaddexp(0, inward - spans)
        rising, falling = np.exp(inward - near), np.exp(inward - spans - far)
        gap, rest, rate = near - far, spans - near + far, rising - falling
        bend = side * (1 - rising - falling - rate / gap + rate / rest)
        return (
            np.where(is_straight, side * np.log(gap / rest) + self.offsets, t),
            np.where(is_straight, np.log(rate / gap * spans / rest), 0.0),
            np.where(is_straight, bend, 0.0),
        )

    def density(self, density: Any) -> Any:
        return Straightened(density, self) if self.is_used else density

    def straight(self, position: Array) -> Array:
        if not self.is_used:
            return position
        spans, logit = np.maximum(self.spans, 1), position - self.offsets
        gap = spans * np.exp(-np.logaddexp(0, abs(logit)))
        inward = gap + np.log(np.expm1(-gap) / np.expm1(gap - spans))
        return np.where(self.spans > 0, np.where(logit < 0, inward, spans - inward), position)


class Straightened(NamedTuple):
    """A `Density` of t. With a target inside, it has its `gradients` too."""

    density: Any
    straightening: Straightening

    def log_density(self, t: Array) -> Array:
        position, log_slopes, _ = self.straightening.bent(t)
        return self.density.log_density(position) + log_slopes.sum()

    def with_gradient(self, t: Array) -> tuple[Array, Array]:
        position, log_slopes, bend = self.straightening.bent(t)
        value, gradient = self.density.with_gradient(position)
        return value + log_slopes.sum(), gradient * np.exp(log_slopes) + bend

    @np.errstate(all="ignore")
    def gradients(self, rows: Floats) -> Floats:
        positions, log_slopes, bend = self.straightening.bent(rows)
        return np.asarray(self.density.gradients(positions) * np.exp(log_slopes) + bend)
